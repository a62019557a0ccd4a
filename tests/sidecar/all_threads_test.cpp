#include "lib/monitor/all_threads.h"

#include <deque>
#include <random>

#include "tests/sidecar/counted_rank.h"
#include "tests/sidecar/program.h"

namespace whichrank::sidecar {
namespace {

using ::testing::HasSubstr;

TEST(AllThreads, PausesOnlyRanksThatAreStuck) {
  constexpr int kRanks = 6;
  constexpr int kFirstPid = 100;  // CountedRank's
  for (unsigned seed = 0; seed < 50; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const test::Scratch folder;
    const int counted_ranks = static_cast<int>(random() % (kRanks + 1));
    std::deque<test::CountedRank> counters;
    for (int rank = 0; rank < counted_ranks; ++rank) counters.emplace_back(folder.path(), rank, kRanks).call_nccl();
    struct Behaviour {
      bool calls, runs, has_events_off;
    };
    std::array<Behaviour, kRanks> ranks{};
    for (Behaviour& rank : ranks) rank = {random() % 2 == 0, random() % 2 == 0, random() % 4 == 0};

    std::vector<StackQuery> queries;
    const auto read = [&](const StackQuery& query, const std::stop_token&) -> Result<Activity> {
      queries.push_back(query);
      Activity seen;
      for (int rank = 0; rank < kRanks; ++rank) {
        if (rank < counted_ranks && ranks[rank].calls) counters[rank].call_nccl();
        seen.ranks.push_back(
            {.pid = kFirstPid + rank,
             .stack = Stack{.key = std::to_string(rank), .is_uncounted = ranks[rank].has_events_off},
             .runs = std::ssize(queries) * (ranks[rank].runs ? 20 : rank % 3)});  // an inspection adds 2
      }
      return seen;
    };
    const Result<Activity> activity = read_all_threads(folder.path(), read, {}, 0s);
    ASSERT_TRUE(activity);

    StackQuery last = queries.back();
    EXPECT_TRUE(last.with_threads);
    for (int rank = 0; rank < kRanks; ++rank) {
      const bool is_counted = rank < counted_ranks;
      const bool by_runs = !is_counted || ranks[rank].has_events_off;
      const bool moves = (is_counted && ranks[rank].calls) || (by_runs && ranks[rank].runs);
      EXPECT_EQ(last.ranks[kFirstPid + rank].stuck_key, moves ? std::nullopt : std::optional(std::to_string(rank)));
      EXPECT_EQ(queries.front().ranks[kFirstPid + rank].stuck_key, std::nullopt);
      EXPECT_EQ(activity->ranks[rank].communicators.size(), is_counted ? 1 : 0);
    }
  }
}

TEST(AllThreads, SaysWhenFramesAreLeftOut) {
  const auto sent = [](std::size_t frames) {
    const ThreadStack thread{.name = "thread", .frames = std::vector(frames, std::string(90, 'f'))};
    const std::string text = dump_all_threads({.ranks = std::vector(8, RankActivity{.threads = {30, thread}})});
    EXPECT_LE(text.size(), kAllThreadsLimit);
    return activity_from_json(*parse_json(text)).value();
  };
  const Activity whole = sent(40);
  EXPECT_EQ(whole.ranks.at(7).threads.at(29).frames.size(), 40);
  EXPECT_EQ(whole.unwatched, "");
  EXPECT_THAT(sent(60).unwatched, HasSubstr("Outer frames are left out"));
}

TEST_F(Sidecar, PrintsEveryThreadUnlessQuotingIsOff) {
  const std::string out = run(R"sh(
    whichrank-sidecar --print-stacks 2>&1 || echo "exit $?"
    python3 -B "$tests/sidecar/fake_agent.py" &
    eventually test -s agent.env; source ./agent.env
    whichrank-sidecar --print-stacks --no-quotes 2>&1 || echo "exit $?"
    whichrank-sidecar --print-stacks | jq '[.ranks[].threads[].frames[]] | length')sh");
  EXPECT_THAT(out,
              ::testing::MatchesRegex("[^\n]*no node agent[^\n]*\nexit 2\n[^\n]*quoting is off[^\n]*\nexit 2\n9600\n"));
}

}  // namespace
}  // namespace whichrank::sidecar
