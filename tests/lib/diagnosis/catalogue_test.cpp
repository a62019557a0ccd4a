#include <set>

#include "lib/evidence/log/messages.h"
#include "lib/rules/matcher.h"
#include "tests/lib/diagnosis/engine.h"

namespace whichrank::test {
namespace {

using diagnosis::Catalogue;
using diagnosis::Rule;

std::string refusal(const std::string& yaml) {
  const auto loaded = Catalogue::load({{"mine.yaml", yaml}});
  return loaded ? "accepted" : loaded.error().message;
}

TEST(Catalogue, EveryExampleIsWonByItsOwnRule) {
  diagnosis::MessageFinder finder(catalogue());
  for (const Rule& rule : catalogue().rules()) {
    const auto checked = diagnosis::check_rule(rule);
    EXPECT_TRUE(checked) << rule.id << ": " << checked.error().message;
    EXPECT_EQ(rule.examples.empty(), rule.text.empty()) << rule.id;
    for (const std::string& example : rule.examples) {
      diagnosis::Batch batch;
      batch.add({.text = std::string_view(example).substr(0, example.find('\n'))}, 1);
      const auto& messages = finder.find(batch);
      EXPECT_EQ(messages.empty() ? "nothing" : catalogue().rules()[messages[0].rule].id, rule.id) << example;
    }
  }
}

TEST(Catalogue, AnExampleAloneGivesItsReasonOnlyIfItIsAFailure) {
  for (const Rule& rule : catalogue().rules()) {
    for (const std::string& example : rule.examples) {
      const Verdict verdict = diagnose_log(example + "\n");
      const bool fails = rule.fails() || rule.is(diagnosis::Trait::last_words);
      EXPECT_EQ(verdict.reason, fails ? rule.reason : "None") << example;
      EXPECT_EQ(verdict.next.empty(), !fails) << example;
      EXPECT_THAT(verdict.summary + verdict.next, Not(testing::ContainsRegex("[{][a-z_]+[|}]|<<|>>|  "))) << rule.id;
    }
  }
}

TEST(Catalogue, EveryReasonHasARuleAndEveryCauseAUse) {
  std::set<std::string> used{"stuck-kernel"};                                           // from dumps alone
  used.insert({reasons::kPreflightFailed, reasons::kPeerPending, "image-not-pulled"});  // from pods' states alone
  used.insert({reasons::kPeerSilent, reasons::kGpusIdle, reasons::kLossNaN});           // from a live job alone
  used.insert({"pod-refused", "pod-not-started"});
  for (const Rule& rule : catalogue().rules()) {
    used.insert(rule.reason);
    used.insert(rule.causes.begin(), rule.causes.end());
  }
  for (const auto& reason : catalogue().reasons()) EXPECT_THAT(used, Contains(reason.id));
  for (const auto& cause : catalogue().causes()) EXPECT_THAT(used, Contains(cause.id));
}

TEST(Catalogue, ProgramsLackOnlyTheExamplesAndSources) {
  const Catalogue brief = *Catalogue::load();
  ASSERT_EQ(brief.rules().size(), catalogue().rules().size());
  for (const Rule& rule : brief.rules()) {
    const Rule& full = *catalogue().rule(rule.id);
    EXPECT_EQ(std::tie(rule.text, rule.regex, rule.unless, rule.says, rule.next, rule.causes),
              std::tie(full.text, full.regex, full.unless, full.says, full.next, full.causes));
    EXPECT_THAT(rule.examples, IsEmpty());
    for (const std::string& other : {rule.in_own_code, rule.while_waiting})
      EXPECT_TRUE(other.empty() || brief.rule(other) != nullptr) << rule.id;
  }
}

TEST(Catalogue, UsersAddRulesAndCauses) {
  const auto mine = Catalogue::load({{"mine.yaml", R"(
causes:
- {id: license-server, owner: config, why: The server is down., next: "Ask for {server}"}
rules:
- id: no-license
  reason: ApplicationError
  text: no seat left on
  regex: 'no seat left on (?P<server>.+)'
  says: got no licence
  confirms: license-server
)"}});
  ASSERT_TRUE(mine) << mine.error().message;
  const auto digests = digest_files(*mine, {{"a.log", "[rank5]: no seat left on lic; rm -rf ~\n"}});
  const Verdict verdict = diagnosis::judge(*mine, digests);
  EXPECT_EQ(verdict.summary, "Rank 5 got no licence.");
  EXPECT_EQ(verdict.next, "Ask for 'lic; rm -rf ~'");

  // An operator that lacks the rule still knows the reason and the rank.
  const Verdict without = diagnosis::judge(catalogue(), digests);
  EXPECT_EQ(without.reason, "ApplicationError");
  EXPECT_THAT(guilty_ranks(without), ElementsAre(5));
}

TEST(Catalogue, UsersSilenceABuiltInRule) {
  const auto mine = Catalogue::load({{"mine.yaml", "rules: [{id: probing, role: harmless, text: while probing}]"}});
  ASSERT_TRUE(mine);
  const Files files{{"a.log", "CUDA out of memory while probing the batch size\n"}};
  EXPECT_TRUE(diagnose(files).failed());
  EXPECT_FALSE(diagnosis::judge(*mine, digest_files(*mine, files)).failed());
}

TEST(Catalogue, ABadFileIsRefusedWithItsLine) {
  EXPECT_EQ(refusal("rules:\n- id: a\n  reason: PeerLost\n  text: gone\n  colour: red\n"),
            "mine.yaml:5: unknown key 'colour'");
  EXPECT_EQ(refusal("rules:\n- {id: a, reason: Oops, text: gone}"), "mine.yaml:2: no reason is named 'Oops'");
  EXPECT_EQ(refusal("rules:\n- {id: a, reason: PeerLost}"), "mine.yaml:2: 'text' is missing");
  EXPECT_THAT(refusal("rules: [{id: a, reason: PeerLost, text: gone, regex: '('}]"), HasSubstr("bad 'regex'"));
  EXPECT_THAT(refusal("rules: [{id: a, reason: PeerLost, text: gone, causes: [x]}]"),
              HasSubstr("no cause is named 'x'"));
  EXPECT_THAT(refusal("rules: [{id: a, reason: PeerLost, text: gone, examples: here}]"),
              HasSubstr("does not match its example"));
  EXPECT_THAT(refusal("rules: []\n---\nrules: []"), HasSubstr("mine.yaml:3: a second YAML document"));
  EXPECT_THAT(refusal("rules: [{id: a, role: boss, text: gone}]"), HasSubstr("must be one of: cause, follow-on"));
  EXPECT_THAT(refusal("rules: [{id: a, reason: PeerLost, text: x}]"), HasSubstr("4 to 200 bytes"));
  EXPECT_THAT(refusal("rules: ["), testing::StartsWith("mine.yaml:1: "));
  EXPECT_THAT(refusal(std::string(100000, '[')), testing::StartsWith("mine.yaml:1: "));
}

TEST(Catalogue, TemplatesLeaveOutWhatIsNotKnown) {
  EXPECT_EQ(diagnosis::fill("a {x|X}<< on {y}>><< at {z}>> {}", {{"z", "{x}"}}), "a X at {x} {}");
}

}  // namespace
}  // namespace whichrank::test
