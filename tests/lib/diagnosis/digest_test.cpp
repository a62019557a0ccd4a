// Digests on the wire, their limits, and what they must not leak.

#include <fmt/core.h>

#include "lib/evidence/limits.h"
#include "lib/evidence/mask.h"
#include "tests/lib/diagnosis/engine.h"

namespace whichrank::test {
namespace {

Digest decode(const std::string& text) { return *digest_from_json(*parse_json(text)); }

std::vector<Digest> sent(std::vector<Digest> digests, std::size_t limit) {
  for (Digest& digest : digests) {
    const std::string text = encode_digest(digest, limit);
    EXPECT_LE(text.size(), limit);
    digest = decode(text);
  }
  return digests;
}

TEST(RankSets, AreShortAndComeBackWhole) {
  const RankSet ranks({63, 0, 8, 16, 24, 61, 62, 8, 70, 71});
  EXPECT_EQ(ranks.encode(), "0-24:8,61-63,70-71");
  EXPECT_EQ(ranks.text(), "0, 8, 16, 24, 61-63, 70, 71");
  EXPECT_EQ(ranks.text(2), "0, 8 and 7 more");
  EXPECT_EQ(RankSet::parse(ranks.encode()), ranks);
  EXPECT_EQ(ranks.at(5), 62);
  EXPECT_TRUE(ranks.contains(16) && !ranks.contains(17));
  for (const char* bad : {"5-1", "0-9999999999", "3,2", "0-8:0", "-1", "x"})
    EXPECT_TRUE(RankSet::parse(bad).empty()) << bad;
}

TEST(Digests, GiveTheSameVerdictAfterTheWire) {
  for (const std::string& name : recording_names()) {
    const std::vector<Digest> digests = digest_files(catalogue(), recording(name));
    const Verdict direct = diagnosis::judge(catalogue(), digests);
    const Verdict remote = diagnosis::judge(catalogue(), sent(digests, kDigestLimit));
    EXPECT_EQ(gist(remote) + remote.summary, gist(direct) + direct.summary) << name;
    EXPECT_THAT(guilty_ranks(diagnosis::judge(catalogue(), sent(digests, 1024))),
                testing::IsSubsetOf(guilty_ranks(direct)))
        << name;
  }
}

TEST(Digests, OfATerminationMessageStillNameACulprit) {
  for (const auto& [name, rank] : {std::pair("jobs/oom", 2), {"jobs/stall", 2}, {"jobs/kill", 3}}) {
    EXPECT_THAT(guilty_ranks(diagnosis::judge(catalogue(), sent(digest_files(catalogue(), recording(name)), 1024))),
                ElementsAre(rank))
        << name;
  }
}

TEST(Digests, OfEightRanksWithDumpsFitAndSuffice) {
  const Plan plan{.tensor = 8,
                  .data = 8,
                  .pipeline = 4,
                  .ranks_in_pod = 8,
                  .mishap = Mishap::wrong_size,
                  .culprit = 77,
                  .moment = 1};
  const Verdict verdict =
      diagnosis::judge(catalogue(), sent(digest_pods(catalogue(), plan, simulate(plan)), kDigestLimit));
  EXPECT_THAT(verdict.culprits, ElementsAre(Culprit{77, "pod-9"}));
  EXPECT_EQ(verdict.waiting_ranks, "0-76, 78-255");
  EXPECT_EQ(verdict.waiting_code, "/app/train.py:9 in step");
}

TEST(Digests, FromAStrangerAreBoundedAndPrintable) {
  EXPECT_FALSE(digest_from_json(Json::array()));
  EXPECT_THAT(digest_from_json({{"version", 2}}).error().message, HasSubstr("version 2"));
  const Digest digest =
      decode(R"({"version":1,"pod":"a\u001b[2Jb","ranks":"0-99999999","index":-1,"traces":[{"rank":-1},7],
      "observations":[{"rule":"x","reason":"<b>","w":999,"rank":99999999,"time":1e300,"text":")" +
             std::string(9000, 'x') + R"("}]})");
  EXPECT_EQ(digest.pod, "ab");
  EXPECT_TRUE(digest.ranks.empty() && digest.traces.empty() && !digest.index);
  ASSERT_EQ(digest.observations.size(), 1);
  EXPECT_TRUE(!digest.observations[0].rank && !digest.observations[0].time);
  EXPECT_EQ(digest.observations[0].text.size(), 400);
  EXPECT_EQ(diagnosis::judge(catalogue(), {&digest, 1}).reason, "Unrecognized");
}

TEST(Digests, HoldStepTransportAndRdmaCounts) {
  const std::string flush = "NET/IB : Got completion with error 5, opcode 0, len 0, vendor err 249\n";
  const Digest digest = digest_of(
      "w", "a:1:1 [0] NCCL INFO Using network IB\nmax_step: 900\niteration   41/ 900 | lm loss: 2.5\n" + flush + flush);
  EXPECT_EQ(digest.last_step, 41);
  EXPECT_EQ(digest.transport, "IB");
  EXPECT_THAT(digest.rdma_errors, ElementsAre(testing::Pair(5, 2)));
  EXPECT_EQ(digest.lines, 5);
}

TEST(Digests, StayBoundedInAFloodAndKeepTheRareLine) {
  std::string log;
  for (int pid = 0; pid < 20000; ++pid)
    log += fmt::format("h{0}:{0}:1 [0] NCCL WARN Connection closed by remote peer p{0}<1>\n", pid);
  const Digest digest = digest_of("w", log + "[rank3]: CUDA out of memory.\n");
  EXPECT_LE(digest.observations.size(), diagnosis::kMaxLivePodRecords);
  EXPECT_THAT(guilty_ranks(diagnosis::judge(catalogue(), sent({digest}, 1024))), ElementsAre(3));
}

TEST(Quoting, CanBeSwitchedOff) {
  diagnosis::Digester digester(catalogue(), "w", {.quote = false});
  digester.feed(digester.open("log"), "[rank1]: KeyError: 'patient 17'\n");
  const Digest digest = digester.digest();
  EXPECT_THAT(encode_digest(digest), Not(HasSubstr("patient")));
  EXPECT_EQ(diagnosis::judge(catalogue(), {&digest, 1}).summary, "Rank 1 raised KeyError.");
}

TEST(Quoting, MasksSecretsWhereverALineIsKept) {
  const std::string secret = "hf_" + std::string(30, 'Q');
  const Digest digest =
      digest_of("w", "ValueError: " + std::string(290, '.') + " " + secret + "\nValueError: bad " + secret + "\n");
  EXPECT_THAT(encode_digest(digest), Not(HasSubstr("QQ")));
}

TEST(Masking, HidesSecretsAndLeavesTheRest) {
  using diagnosis::mask_secrets;
  EXPECT_EQ(mask_secrets("WANDB_API_KEY=abc123 HF_TOKEN: xyz x=1"), "WANDB_API_KEY=*** HF_TOKEN: *** x=1");
  EXPECT_EQ(mask_secrets(R"({"password": "a b", "user": "c"})"), R"({"password": ***, "user": "c"})");
  EXPECT_EQ(mask_secrets("https://me:pa55@host/x?X-Amz-Signature=f00&a=1"),
            "https://me:***@host/x?X-Amz-Signature=***&a=1");
  EXPECT_EQ(mask_secrets("Authorization: Basic dXNlcjpwYXNz"), "Authorization: Basic ***");
  EXPECT_EQ(mask_secrets("['--hf-token', 'abc'] --secret xyz"), "['--hf-token', '***'] --secret ***");
  EXPECT_EQ(mask_secrets("id AKIA" + std::string(16, 'Z') + " used"), "id *** used");
  for (const char* plain : {"tokens_per_second=4000 tokenizer: gpt2", "KeyError: 'input_ids'", "by key '0', lkey 0x24"})
    EXPECT_EQ(mask_secrets(plain), plain);
}

TEST(Limits, AnOverlongLineIsReadInPieces) {
  const Verdict verdict =
      diagnose_log(std::string(1 << 20, 'x') + std::string(99, ' ') + "[rank1]: CUDA out of memory.\n");
  EXPECT_THAT(guilty_ranks(verdict), ElementsAre(1));
  EXPECT_LE(verdict.evidence[0].text.size(), diagnosis::kMaxQuote);
  EXPECT_THAT(verdict.notes, ElementsAre("job.log: lines longer than 64 KiB were read in pieces."));
}

TEST(Limits, AGzipBombIsCutShort) {
  const std::string member = gzip(std::string(8 << 20, '\n'));
  diagnosis::Digester digester(catalogue(), "w", {.whole_files = true});
  const std::size_t stream = digester.open("bomb.gz");
  int members = 0;
  for (; members < 100 && digester.wants_more(stream); ++members) digester.feed(stream, member);
  digester.close(stream);
  EXPECT_EQ(members, 9);
  EXPECT_THAT(digester.digest().notes, ElementsAre(HasSubstr("expands more than 500 times")));
}

TEST(Limits, WhatIsLeftOfABrokenGzipIsStillRead) {
  const std::string whole = gzip(timeout_of(0));
  const Verdict verdict = diagnose_log(whole.substr(0, whole.size() - 8));
  EXPECT_EQ(verdict.reason, "CollectiveTimeout");
  EXPECT_THAT(verdict.notes, Contains("job.log: its gzip data ends early."));
}

TEST(Limits, AnUnreadablePodIsNotSilent) {
  EXPECT_THAT(
      diagnose({{"w-0.log", timeout_of(0)}, {"w-1.log", std::string(4096, '\0')}, {"w-2.log", timeout_of(2)}}).culprits,
      IsEmpty());
}

TEST(Limits, AnOversizedDumpIsRefused) {
  const Verdict verdict = diagnose({{"fr_0", "\x80\x02}" + std::string(diagnosis::kMaxReport, 'N')}});
  EXPECT_THAT(verdict.notes, ElementsAre("fr_0: it is larger than 64 MiB, so it was not read."));
}

}  // namespace
}  // namespace whichrank::test
