// Seeded, so that a failure can be run again.

#include <algorithm>
#include <numeric>
#include <random>

#include "lib/evidence/log/messages.h"
#include "lib/rules/rule.h"
#include "tests/lib/diagnosis/engine.h"

namespace whichrank::test {
namespace {

constexpr int kJobs = 300;

int below(std::mt19937& random, std::size_t limit) { return static_cast<int>(random() % limit); }

Plan random_plan(std::mt19937& random) {
  Plan plan{.tensor = 1 << below(random, 3), .data = 2 + below(random, 3), .pipeline = 1 + below(random, 3)};
  plan.ranks_in_pod = below(random, 2) == 0 ? 1 : plan.tensor;
  plan.mishap = static_cast<Mishap>(below(random, 6));
  plan.culprit = below(random, plan.size());
  plan.moment = below(random, 7);
  plan.world_reduce = below(random, 2) == 0;
  plan.timed_out = below(random, 4) > 0;
  return plan;
}

std::string whole(const std::vector<Digest>& digests) {
  return dump_json(to_json(diagnosis::judge(catalogue(), digests)));
}

TEST(Properties, ChunkBoundariesChangeNothing) {
  for (const std::string& name : recording_names()) {
    Files files = recording(name);
    files.begin()->second = gzip(files.begin()->second);
    const std::string expected = whole(digest_files(catalogue(), files));
    for (const std::size_t chunk : {1, 7, 4099})
      EXPECT_EQ(whole(digest_files(catalogue(), files, chunk)), expected) << name << " " << chunk;
  }
}

TEST(Properties, ChunkBoundariesChangeNothingInALiveStream) {
  for (const std::string& name : recording_names()) {
    std::mt19937 random(name.size());
    for (const auto& [file, content] : recording(name)) {
      if (!file.ends_with(".log")) continue;
      diagnosis::Digester digester(catalogue(), "w");
      const std::size_t stream = digester.open("w.log");
      for (std::size_t at = 0, size = 0; at < content.size(); at += size) {
        size = 1 + below(random, 300);
        digester.feed(stream, std::string_view(content).substr(at, size));
      }
      digester.close(stream);
      EXPECT_EQ(dump_json(to_json(digester.digest())), dump_json(to_json(digest_of("w", content))))
          << name << " " << file;
    }
  }
}

// In a long log, lines of a known shape are not searched again; a short one is searched whole.
TEST(Properties, ALongLogFindsWhatShortOnesDo) {
  std::vector<std::string> examples;
  for (const diagnosis::Rule& rule : catalogue().rules()) {
    for (const std::string& example : rule.examples) examples.push_back(example.substr(0, example.find('\n')));
  }
  std::mt19937 random(examples.size());
  diagnosis::MessageFinder warm(catalogue());
  const auto rules_in = [](diagnosis::MessageFinder& finder, const diagnosis::Batch& batch) {
    std::vector<std::pair<std::size_t, std::size_t>> found;
    for (const diagnosis::Message& message : finder.find(batch)) found.emplace_back(message.line, message.rule);
    return found;
  };
  for (int round = 0; round < 100; ++round) {
    diagnosis::Batch batch;
    for (int line = 0; line < 200; ++line) {
      std::string text = examples[below(random, examples.size())];
      for (char& c : text)
        c = diagnosis::is_digit(c) && below(random, 4) == 0 ? static_cast<char>('0' + below(random, 10)) : c;
      batch.add({.text = text}, line);
    }
    diagnosis::MessageFinder cold(catalogue());
    ASSERT_EQ(rules_in(warm, batch), rules_in(cold, batch)) << "round " << round;
  }
}

TEST(Properties, FileOrderChangesNothing) {
  for (const std::string& name : recording_names()) {
    std::mt19937 random(name.size());
    std::vector<Digest> digests = digest_files(catalogue(), recording(name));
    const std::string expected = whole(digests);
    for (int round = 0; round < 5; ++round) {
      std::shuffle(digests.begin(), digests.end(), random);
      EXPECT_EQ(whole(digests), expected) << name;
    }
  }
}

TEST(Properties, HarmlessLinesChangeNothing) {
  std::vector<std::string> harmless{"", "loading shard 17 of 64", "error_rate=0.01 timeout=600 failed=0"};
  for (const diagnosis::Rule& rule : catalogue().rules()) {
    if (rule.role == diagnosis::Role::harmless)
      harmless.insert(harmless.end(), rule.examples.begin(), rule.examples.end());
  }
  for (const std::string& name : recording_names()) {
    std::mt19937 random(name.size());
    Files files = recording(name);
    const std::string expected = gist(diagnose(files));
    for (auto& [file, content] : files) {
      for (std::size_t at = 0; file.ends_with(".log") && (at = content.find('\n', at)) != std::string::npos; ++at) {
        if (below(random, 3) == 0) content.insert(at + 1, harmless[below(random, harmless.size())] + "\n");
      }
    }
    EXPECT_EQ(gist(diagnose(files)), expected) << name;
  }
}

// Before the first line of each log, and after its last.
void expect_no_change(const std::vector<std::string>& noises) {
  for (const std::string& name : recording_names()) {
    const Files clean = recording(name);
    for (int seed = 0; seed < 4; ++seed) {
      std::mt19937 random(seed);
      Files files = clean;
      for (auto& [file, content] : files) {
        if (!file.ends_with(".log") || (!content.empty() && content.back() != '\n')) continue;
        content.insert(below(random, 2) == 0 ? 0 : content.size(), noises[below(random, noises.size())]);
      }
      EXPECT_EQ(gist(diagnose(files)), gist(diagnose(clean))) << name << ", seed " << seed;
    }
  }
}

TEST(Properties, HandledTracebacksChangeNothing) {
  const std::string chain = "\nThe above exception was the direct cause of the following exception:\n\n";
  expect_no_change({
      "Exception ignored in: <function Loader.__del__ at 0x7f00>\n" + traceback("", "a.py", "OSError: closed"),
      "--- Logging error ---\n" + traceback("", "a.py", "KeyError: 'x'") + chain +
          traceback("", "b.py", "ValueError: format"),
      "INFO:imports:Import of fused_gelu failed with: " +
          traceback("", "a.py", "ImportError: a.so: undefined symbol: f"),
      traceback("WARNING 01-01 10:00:00 [probe.py:9] ", "a.py", "torch.OutOfMemoryError: CUDA out of memory."),
  });
}

TEST(Properties, QuotedErrorsChangeNothing) {
  std::vector<std::string> quotes;
  for (const diagnosis::Rule& rule : catalogue().rules()) {
    for (const std::string& text : rule.text) {
      if (!rule.fails() || text.size() > 50 || text.find_first_of("'\"\n") != std::string::npos) continue;
      quotes.push_back("retry_on: ['" + text + "', 'other']\n");
      quotes.push_back("    if \"" + text + "\" in str(error):\n");
    }
  }
  expect_no_change(quotes);
  for (const std::string& quote : quotes) EXPECT_FALSE(diagnose_log(quote).failed()) << quote;
}

TEST(Properties, RenumberingRanksOnlyRenumbersTheVerdict) {
  for (int seed = 0; seed < kJobs / 2; ++seed) {
    std::mt19937 random(seed);
    Plan plan = random_plan(random);
    plan.ranks_in_pod = 1;
    const Verdict before = diagnose(simulate(plan));
    plan.ranks.resize(plan.size());
    std::iota(plan.ranks.begin(), plan.ranks.end(), 0);
    std::shuffle(plan.ranks.begin(), plan.ranks.end(), random);
    const Verdict after = diagnose(simulate(plan));
    std::vector<int> guilty = guilty_ranks(before);
    for (int& rank : guilty) rank = plan.ranks.at(rank);
    EXPECT_EQ(after.reason, before.reason) << "seed " << seed;
    EXPECT_EQ(guilty_ranks(after), guilty) << "seed " << seed;
    EXPECT_EQ(after.waiting_count, before.waiting_count) << "seed " << seed;
  }
}

TEST(Properties, WithEveryFileTheCulpritIsNamed) {
  for (int seed = 0; seed < kJobs; ++seed) {
    std::mt19937 random(seed);
    const Plan plan = random_plan(random);
    const Files files = simulate(plan);
    EXPECT_THAT(guilty_ranks(diagnose(files)), ElementsAre(plan.culprit))
        << "seed " << seed << ": " << diagnose(files).summary;
    EXPECT_THAT(guilty_ranks(diagnosis::judge(catalogue(), digest_pods(catalogue(), plan, files))),
                ElementsAre(plan.culprit))
        << "seed " << seed;
  }
}

TEST(Properties, AVictimIsNeverBlamedWhicheverFilesAreMissing) {
  for (int seed = 0; seed < 4 * kJobs; ++seed) {
    std::mt19937 random(seed);
    const Plan plan = random_plan(random);
    Files files = simulate(plan);
    const int logs_lost = below(random, 5);
    const int dumps_lost = below(random, 7);
    std::erase_if(files, [&](const auto& file) {
      return below(random, 6) < (file.first.ends_with(".log") ? logs_lost : dumps_lost);
    });
    for (const auto& digests : {digest_files(catalogue(), files), digest_pods(catalogue(), plan, files)}) {
      const Verdict verdict = diagnosis::judge(catalogue(), digests);
      for (const Culprit& culprit : verdict.culprits) {
        const std::string guilty_pod = "pod-" + std::to_string(plan.culprit / plan.ranks_in_pod);
        EXPECT_TRUE(culprit.rank.value_or(plan.culprit) == plan.culprit &&
                    (culprit.pod.empty() || culprit.pod == guilty_pod))
            << "seed " << seed << ", culprit " << plan.culprit << ": " << verdict.summary;
      }
    }
  }
}

}  // namespace
}  // namespace whichrank::test
