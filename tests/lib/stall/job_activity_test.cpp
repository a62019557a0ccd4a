#include <gmock/gmock.h>

#include <random>

#include "tests/lib/stall/staged_job.h"

namespace whichrank::stall {
namespace {

using judge::JobActivity;
using test::SimulatedJob;
using ::testing::HasSubstr;
using ::testing::StartsWith;
using State = Stack::State;

std::string summary(SimulatedJob& job, const JobContext& context = {}) {
  const JobActivity activity = job.judge(context);
  return activity.stall() ? activity.stall()->verdict.summary : "no stall";
}

void put_all(SimulatedJob& job, const Stack& stack) {
  job.for_each([&](RankActivity& rank) { rank.stack = stack; });
}

Stack in_barrier(const std::string& call = "barrier") {
  Stack stack = SimulatedJob::stack(State::waiting, "main (train.py:9)");
  stack.call = call;
  return stack;
}

TEST(Standstill, TheRankThatIsBehindIsNamedWithItsLine) {
  SimulatedJob job(64);
  put_all(job, SimulatedJob::stack(State::unknown, "step (train.py:30)"));
  EXPECT_EQ(summary(job), "no stall");
  --job.world(19).queued;
  Stack& stack = job.rank(19).stack.emplace(SimulatedJob::stack(State::busy, "__getitem__ (data.py:41)"));
  stack.in_loader = stack.in_loader_worker = true;
  stack.doing = "reading a file";
  EXPECT_EQ(summary(job),
            "Rank 19 (pod llm-2) is in __getitem__ (data.py:41), in a loader worker, reading a file; 63 ranks wait in "
            "ALLREDUCE #100.");
  EXPECT_EQ(name_of(job.judge().map().at(1)), "ranks 0-18, 20-63");
  job.pods().back().is_overdue = false;
  EXPECT_EQ(summary(job), "no stall") << "one pod still moves";
}

TEST(Standstill, AmongSixteenThousandRanks) {
  SimulatedJob job(16'384);
  --job.world(9001).queued;
  EXPECT_EQ(summary(job), "Rank 9001 (pod llm-1125) has not made the next call; 16383 ranks wait in ALLREDUCE #100.");
}

TEST(Standstill, ARankThatWaitsInAnotherGroupIsAVictim) {
  SimulatedJob job(8);
  for (const int number : {2, 3}) {
    --job.world(number).queued;
    job.rank(number).communicators.push_back({.id = 2, .rank = number - 2, .size = 2, .queued = number == 2 ? 8 : 7});
  }
  EXPECT_THAT(summary(job), StartsWith("Rank 3 (pod llm-0) has not made the next call;"));
}

TEST(Standstill, APipelineWaitsForTheStageThatHasNotSent) {
  SimulatedJob job(3);
  job.world(0).peers = {{.rank = 1, .sent = 6}};
  job.world(1).peers = {{.rank = 0, .received = 6}, {.rank = 2, .sent = 5}};
  job.world(2).peers = {{.rank = 1, .received = 6}};
  EXPECT_EQ(summary(job), "Rank 1 (pod llm-0) has not made the next call; 1 rank waits in RECV.");
}

TEST(Standstill, ARankThatMadeAnotherCallIsAMismatch) {
  SimulatedJob job(4);
  job.world(2).recent.replace(126, 1, "0");
  EXPECT_EQ(summary(job), "Rank 2 (pod llm-0) called BROADCAST #100; 3 ranks wait in ALLREDUCE #100.");
}

TEST(Standstill, ARankThatBlocksInAnotherCallBeforeItIsCountedIsAMismatch) {
  SimulatedJob job(4);
  put_all(job, SimulatedJob::stack(State::unknown, "step (train.py:30)"));
  --job.world(1).queued;
  job.rank(1).stack = in_barrier();
  EXPECT_EQ(summary(job),
            "Rank 1 (pod llm-0) is in main (train.py:9), calling barrier; 3 ranks wait in ALLREDUCE #100.");
  job.rank(2).stack = SimulatedJob::stack(State::busy, "save (train.py:50)");
  EXPECT_THAT(summary(job), StartsWith("Rank 2 "));
}

TEST(Standstill, KernelEventsTellAGpuFromALink) {
  SimulatedJob job(4, 40s);
  job.for_each([](RankActivity& rank) {
    rank.kernel_events = true;
    rank.communicators[0].started = 100;
    rank.communicators[0].finished = 99;
  });
  EXPECT_THAT(summary(job), HasSubstr("data is not getting through"));
  job.world(1).started = 99;
  EXPECT_THAT(summary(job), StartsWith("Rank 1 (pod llm-0) has queued its call, but its GPU is still running"));
}

TEST(Standstill, UnequalCountsOfAGraphProveNothing) {
  SimulatedJob job(4, 40s);
  put_all(job, SimulatedJob::stack(State::unknown, "replay (train.py:30)", 40s));
  job.for_each([](RankActivity& rank) { rank.communicators[0].in_graphs = true; });
  job.world(1).queued = 3;
  EXPECT_EQ(summary(job), "no stall");
  job.rank(2).stack = SimulatedJob::stack(State::busy, "load (train.py:20)", 40s);
  EXPECT_THAT(summary(job), StartsWith("Rank 2 (pod llm-0) is in load (train.py:20);"));
}

TEST(Standstill, WithoutCountersTheStackThatDiffersNamesTheRank) {
  SimulatedJob job(4);
  job.pods()[0].still_for.reset();
  job.for_each([](RankActivity& rank) { rank.communicators.clear(); });
  put_all(job, in_barrier());
  job.rank(3).stack = SimulatedJob::stack(State::busy, "download (data.py:5)");
  EXPECT_EQ(summary(job), "Rank 3 (pod llm-0) is in download (data.py:5); 3 ranks wait in barrier.");
  job.for_each([](RankActivity& rank) { rank.stack->is_settled = false; });
  EXPECT_EQ(summary(job), "no stall") << "they are only passing through";
}

TEST(Standstill, RanksThatAreStuckAlikeHaveNoCulpritAndAServerIsIdle) {
  SimulatedJob job(4, 40s);
  put_all(job, SimulatedJob::stack(State::busy, "save (train.py:50)", 40s));
  EXPECT_EQ(summary(job), "All 4 ranks are stuck in save (train.py:50); none stands out.");
  EXPECT_EQ(summary(job, {.may_idle = true}), "no stall");
  EXPECT_EQ(summary(job, {.printed_at = SimulatedJob::kNow - 1s}), "no stall") << "an evaluation that prints";
  put_all(job, in_barrier("broadcast"));
  job.rank(0).stack = SimulatedJob::stack(State::idle, "serve (server.py:9)", 40s);
  EXPECT_EQ(summary(job), "no stall");
}

TEST(Standstill, NobodyIsBlamedByCountsWhileAPodIsUnheard) {
  SimulatedJob job(16);
  --job.world(3).queued;
  std::vector<PodActivity> pods = job.report();
  pods.back().reported = nullptr;
  JobActivity activity;
  activity.update(test::built_in_catalogue(), pods, {}, "", SimulatedJob::kNow);
  EXPECT_FALSE(activity.stall());
}

TEST(Standstill, ARankWhoseWaitsAreNotAllKnownIsNotBlamedByItsCounts) {
  const auto culprits = [](const std::function<void(SimulatedJob&)>& hide_wait) {
    SimulatedJob job(8, 40s);
    --job.world(2).queued;
    hide_wait(job);
    return job.judge().stall()->verdict.culprits.size();
  };
  EXPECT_EQ(culprits([](SimulatedJob&) {}), 1);
  EXPECT_EQ(culprits([](SimulatedJob& job) { job.pods()[0].is_truncated = true; }), 0);
  EXPECT_EQ(culprits([](SimulatedJob& job) { job.world(2).has_more_peers = true; }), 0);
  EXPECT_EQ(culprits([](SimulatedJob& job) { job.rank(2).communicators.push_back({.id = 2, .size = 2, .queued = 8}); }),
            0);
}

TEST(Standstill, OfTwoEqualSidesTheOneThatLeftTheLoopMadeTheOtherCall) {
  for (const int odd : {0, 1}) {
    SimulatedJob job(2);
    job.world(odd).recent.back() = 'b';
    EXPECT_THAT(summary(job), HasSubstr("does not single out a rank"));
    job.rank(odd).stack = in_barrier();
    EXPECT_THAT(summary(job), StartsWith("Rank " + std::to_string(odd) + " "));
  }
}

TEST(Advice, FitsWhatTheCulpritDoes) {
  const auto next = [](const Stack& stack) {
    SimulatedJob job(4);
    --job.world(1).queued;
    job.rank(1).stack = stack;
    return job.judge().stall()->verdict.next;
  };
  Stack stack = SimulatedJob::stack(State::busy, "load (data.py:41)");
  stack.doing = "reading uninterruptible.txt";
  EXPECT_EQ(next(stack), "Find what holds up load (data.py:41). Its output: kubectl -n research logs llm-0 --tail 50");
  stack.is_uninterruptible = true;
  EXPECT_THAT(next(stack), HasSubstr("Check its mounts: kubectl -n research exec llm-0 -- timeout 5 df"));
  stack.state = State::frozen;
  EXPECT_THAT(next(stack), HasSubstr("kubectl -n research exec llm-0 -- kill -CONT 101"));
}

TEST(Advice, UsersOwnCausesReachALiveStall) {
  const auto mine = diagnosis::Catalogue::load({{"mine.yaml", R"(
causes:
- {id: slow-rank, why: A loader is slow., next: "Page storage about {code} on {node}"}
- {id: cache-server, why: The cache is down., next: "Restart the cache"}
reasons:
- {id: CollectiveStalled, meaning: Ranks wait., causes: [slow-rank, link-fault, cache-server]}
)"}});
  ASSERT_TRUE(mine) << mine.error().message;
  test::StagedJob job({.hung_rank = 3});
  EXPECT_EQ(job.judge(test::StagedJob::kStop + 5s).stall()->verdict.causes.size(), 1);
  job.catalogue = *mine;
  const Verdict verdict = job.judge(test::StagedJob::kStop + 5s).stall()->verdict;
  EXPECT_EQ(verdict.next, "Page storage about load (data.py:41) on gpu-1");
  ASSERT_EQ(verdict.causes.size(), 2);
  EXPECT_EQ(verdict.causes.back().next, "Restart the cache");
}

std::string straggler(SimulatedJob& job, const std::function<Seconds(int, int)>& delay) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  job.set_arrivals([&](int rank, int step) { return delay(rank, step) + random() % 2000 * 1us; });
  const JobActivity activity = job.judge();
  return activity.lateness() ? to_text(*activity.lateness()) : "nobody";
}

TEST(Lateness, ARankThatIsATenthLateIsNamedWhereverItSits) {
  for (const int late : {0, 7, 31}) {
    SimulatedJob job(32, 0s);
    EXPECT_THAT(straggler(job, [&](int rank, int) { return rank == late ? 10ms : 0ms; }),
                StartsWith("Rank " + std::to_string(late) + " (pod llm-" + std::to_string(late / 8) +
                           ") is 10 ms late in each step, which costs the job 10%"));
  }
}

TEST(Lateness, NoiseCheckpointsAndAPipelinesFirstStageAreNoStragglers) {
  SimulatedJob job(4, 0s);
  EXPECT_EQ(straggler(job, [](int, int) { return 0ms; }), "nobody");
  EXPECT_EQ(straggler(job, [](int rank, int step) { return rank == 0 && step % 5 == 0 ? 90ms : 0ms; }), "nobody");
  EXPECT_EQ(straggler(job, [](int rank, int step) { return rank == step % 4 ? 20ms : 0ms; }), "nobody");
  const auto first_is_late = [](int rank, int) { return rank == 0 ? 20ms : 0ms; };
  EXPECT_THAT(straggler(job, first_is_late), StartsWith("Rank 0"));
  for (int stage = 0; stage < 3; ++stage) {
    job.world(stage).peers.push_back({.rank = stage + 1, .sent = 9});
    job.world(stage + 1).peers.push_back({.rank = stage, .received = 9});
  }
  EXPECT_EQ(straggler(job, first_is_late), "nobody");
}

TEST(Stalls, CheckpointsMakeNoStragglerButASlowLoaderDoes) {
  const auto is_straggler = [](int rank, Stalls::Work work) {
    Stalls stalls;
    for (int pause = 0; pause < 3; ++pause) {
      stalls.hold({{.rank = rank}}, 5s, SteadyTime(pause * 100s), work);
      stalls.resume(SteadyTime(pause * 100s));
    }
    return stalls.straggler().has_value();
  };
  EXPECT_TRUE(is_straggler(0, Stalls::Work::loading_data));
  EXPECT_TRUE(is_straggler(2, Stalls::Work::unknown));
  EXPECT_FALSE(is_straggler(0, Stalls::Work::unknown));
  EXPECT_FALSE(is_straggler(2, Stalls::Work::other));
}

}  // namespace
}  // namespace whichrank::stall
