// Whatever the mesh, the order of calls and the ranks that read the loss, the culprit is named and nobody else is.

#include <gmock/gmock.h>

#include <numeric>

#include "tests/lib/stall/queued_job.h"

namespace whichrank::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::StartsWith;

constexpr int kHangSeeds = 1000;

std::vector<int> blamed_in(const judge::JobActivity& activity) {
  std::vector<int> ranks;
  for (const Culprit& culprit : activity.stall() ? activity.stall()->verdict.culprits : std::vector<Culprit>())
    ranks.push_back(*culprit.rank);
  return ranks;
}

std::string sentence_of(const judge::JobActivity& activity) {
  return activity.stall() ? activity.stall()->verdict.summary : "no stall";
}

Stack stack_that_waits(Stack::Wait wait, const std::string& place, Stack::State state = Stack::State::busy) {
  Stack stack = SimulatedJob::stack(state, place);
  stack.wait = wait;
  return stack;
}

// Every GPU's position is known, and every CPU waits for its GPU.
SimulatedJob marked_job(int size) {
  SimulatedJob job(size);
  job.for_each([](RankActivity& rank) {
    rank.gpu = "0000:1B:00.0";
    rank.communicators.front().is_marked = rank.communicators.front().sees_every_call = true;
    rank.stack = stack_that_waits(Stack::Wait::gpu, "step (train.py:30)", Stack::State::unknown);
  });
  return job;
}

TEST(AnyHang, ARankThatBlocksIsNamedWithItsLine) {
  for (int seed = 0; seed < kHangSeeds; ++seed) {
    std::mt19937 random(seed);
    const QueuedJob job(random, QueuedJob::Fault::cpu);
    for (const bool has_markers : {true, false}) {
      const judge::JobActivity activity = job.reports(has_markers).judge();
      ASSERT_THAT(blamed_in(activity), ElementsAre(job.culprit)) << seed << ": " << sentence_of(activity);
      ASSERT_THAT(sentence_of(activity), HasSubstr("is in load (data.py:41)")) << seed;
    }
  }
}

TEST(AnyHang, AGpuThatSpinsIsNamedHoweverFarTheCpusHaveQueued) {
  for (int seed = 0; seed < kHangSeeds; ++seed) {
    std::mt19937 random(seed);
    const QueuedJob job(random, QueuedJob::Fault::gpu);
    const judge::JobActivity activity = job.reports(true).judge();
    ASSERT_THAT(blamed_in(activity), ElementsAre(job.culprit)) << seed << ": " << sentence_of(activity);
    ASSERT_THAT(sentence_of(activity), HasSubstr("its GPU")) << seed;
  }
}

TEST(AnyHang, AGpuIsNotBlamedForACallThatWasOnlyJustQueued) {
  for (int seed = 0; seed < kHangSeeds; ++seed) {
    std::mt19937 random(seed);
    const QueuedJob job(random, QueuedJob::Fault::gpu);
    SimulatedJob reports = job.reports(true);
    reports.rank(job.culprit).has_just_queued = true;
    const judge::JobActivity activity = reports.judge();
    ASSERT_THAT(blamed_in(activity), IsEmpty()) << seed << ": " << sentence_of(activity);
  }
}

TEST(AnyHang, AWaiterThatHasJustQueuedMakesNoOtherRankACulprit) {
  for (int seed = 0; seed < kHangSeeds; ++seed) {
    std::mt19937 random(seed);
    const QueuedJob job(random, seed % 2 == 0 ? QueuedJob::Fault::gpu : QueuedJob::Fault::cpu);
    SimulatedJob reports = job.reports(true);
    reports.for_each([&](RankActivity& rank) { rank.has_just_queued = random() % 3 == 0; });
    const judge::JobActivity activity = reports.judge();
    ASSERT_THAT(blamed_in(activity), testing::Each(job.culprit)) << seed << ": " << sentence_of(activity);
  }
}

TEST(AnyHang, WithoutTheGpusProgressNoRankIsBlamedForWaitingOnItsOwn) {
  int undecided = 0;
  for (int seed = 0; seed < kHangSeeds; ++seed) {
    std::mt19937 random(seed);
    SimulatedJob job = QueuedJob(random, QueuedJob::Fault::gpu).reports(false);
    for (Activity& pod : job.pods()) pod.still_for = 40s;
    const judge::JobActivity activity = job.judge();
    ASSERT_THAT(blamed_in(activity), IsEmpty()) << seed << ": " << sentence_of(activity);
    undecided += sentence_of(activity).ends_with("`kernels` mode, or NCCL 2.28, would show it.");
  }
  EXPECT_GT(undecided, 0);
}

TEST(AnyHang, TheCallThatBlocksIsNamedWithItsGroupAndSize) {
  SimulatedJob job = marked_job(4);
  for (int rank = 0; rank < 4; ++rank) {
    const bool is_culprit = rank == 1;
    job.world(rank).queued += !is_culprit;
    job.world(rank).unreached = rank == 0;  // queued behind the all-gather
    job.rank(rank).communicators.push_back({.id = 10 + rank / 2,
                                            .rank = rank % 2,
                                            .size = 2,
                                            .is_marked = true,
                                            .queued = is_culprit ? 6 : 7,
                                            .recent = "2a",
                                            .bytes = {2 << 20}});
  }
  job.rank(1).stack = stack_that_waits(Stack::Wait::blocked, "load (data.py:41)");
  EXPECT_THAT(sentence_of(job.judge()),
              HasSubstr("; 1 rank waits in ALLGATHER #7 (2 MiB, group of ranks 0, 1), and 2 more elsewhere."));
}

TEST(AnyHang, RanksThatBothSendFirstAreNamedAndThoseBehindThemAreNot) {
  for (int size = 3; size <= 12; ++size) {
    for (int first = 0; first + 1 < size; ++first) {
      SimulatedJob job = marked_job(size);
      for (int rank = 0; rank < size; ++rank) ++job.world(rank).queued;
      for (const auto& [rank, peer] : {std::pair(first, first + 1), std::pair(first + 1, first)}) {
        job.world(rank).unreached = 1;
        job.world(rank).peers = {
            {.rank = peer, .unreached_receives = 1, .sent = 9, .received = 9, .sending_bytes = 64 << 20}};
      }
      const judge::JobActivity activity = job.judge();
      EXPECT_THAT(blamed_in(activity), ElementsAre(first, first + 1));
      EXPECT_THAT(sentence_of(activity), StartsWith("Ranks " + std::to_string(first) + " and " +
                                                    std::to_string(first + 1) + " both send first (64 MiB)"));
    }
  }
}

TEST(AnyHang, AllRanksThatAreBlockedOnOneLineAreNamedHoweverMany) {
  for (int seed = 0; seed < 100; ++seed) {
    std::mt19937 random(seed);
    std::vector<int> stuck(3 + random() % 20);
    SimulatedJob job = marked_job(static_cast<int>(stuck.size()));
    std::iota(stuck.begin(), stuck.end(), 0);
    std::ranges::shuffle(stuck, random);
    stuck.resize(2 + random() % (stuck.size() - 2));
    std::ranges::sort(stuck);
    for (const int rank : stuck) {
      --job.world(rank).queued;
      job.rank(rank).stack = stack_that_waits(Stack::Wait::blocked, "load (data.py:41)");
    }
    const judge::JobActivity activity = job.judge();
    ASSERT_EQ(blamed_in(activity), stuck) << seed;
    ASSERT_THAT(sentence_of(activity), HasSubstr(") are in load (data.py:41);"));
  }
}

TEST(AnyHang, RanksThatWaitForAFilesLockAreNamedOnlyIfNoOtherMayHoldIt) {
  for (int seed = 0; seed < 200; ++seed) {
    std::mt19937 random(seed);
    std::vector<int> ranks(4 + random() % 20);
    std::iota(ranks.begin(), ranks.end(), 0);
    std::ranges::shuffle(ranks, random);
    std::vector<int> behind_lock(ranks.begin() + 1,
                                 ranks.begin() + 2 + static_cast<int>(random() % (ranks.size() - 2)));
    std::ranges::sort(behind_lock);
    const bool has_counters = random() % 2 == 0;
    const auto any_wait = [&] { return random() % 2 == 0 ? Stack::Wait::blocked : Stack::Wait::timer; };
    SimulatedJob job(static_cast<int>(ranks.size()), 4s);
    job.for_each(
        [](RankActivity& rank) { rank.stack = SimulatedJob::stack(Stack::State::waiting, "step (train.py:30)"); });
    const auto hold_up = [&](int rank, const std::string& place) {
      job.world(rank).queued -= has_counters ? 1 : 0;
      return &*(job.rank(rank).stack = stack_that_waits(any_wait(), place));
    };
    for (const int rank : behind_lock) {
      Stack* stack = hold_up(rank, "lock_cache (data.py:12)");
      stack->awaits_file_lock = true;
      stack->wait = Stack::Wait::blocked;
    }
    ASSERT_EQ(blamed_in(job.judge()), behind_lock) << seed;
    Stack* holder = hold_up(ranks[0], "build_cache (data.py:6)");
    ASSERT_THAT(blamed_in(job.judge()), ElementsAre(ranks[0])) << seed;
    *holder = {.wait = Stack::Wait::none, .key = "native", .place = holder->place, .is_inspected = true};
    ASSERT_THAT(blamed_in(job.judge()), ElementsAre(ranks[0])) << seed;
  }
}

TEST(AnyHang, ABlockedRankIsNamedIfMostOthersPollOnOneLine) {
  for (int size = 2; size < 20; ++size) {
    SimulatedJob job(size);
    job.for_each(
        [](RankActivity& rank) { rank.stack = stack_that_waits(Stack::Wait::timer, "await_flag (data.py:9)"); });
    EXPECT_THAT(blamed_in(job.judge()), IsEmpty());
    job.rank(size / 2).stack = stack_that_waits(Stack::Wait::blocked, "download (data.py:7)");
    EXPECT_EQ(blamed_in(job.judge()), size > 2 ? std::vector{size / 2} : std::vector<int>()) << size;
  }
}

// Trainers and generators, each in a communicator of their own. The trainers have stood still for 3 s.
SimulatedJob job_with_generators(int trainers, int generators) {
  SimulatedJob job = marked_job(trainers + generators);
  for (Activity& pod : job.pods()) {
    pod.is_overdue = false;
    pod.still_for = 0.1s;
  }
  for (int rank = 0; rank < trainers + generators; ++rank) {
    const bool trains = rank < trainers;
    job.rank(rank).communicators.push_back({.id = trains ? 2 : 3,
                                            .rank = trains ? rank : rank - trainers,
                                            .size = trains ? trainers : generators,
                                            .is_marked = true,
                                            .queued = trains ? 50 : 900 + rank % 2,
                                            .recent = "4a"});
    job.rank(rank).still_for = trains ? 3s : 0s;
    if (!trains) job.rank(rank).stack.reset();
  }
  return job;
}

TEST(AnyHang, TrainersThatHangBesideGeneratorsThatGoOnAreAHang) {
  for (int trainers = 2; trainers <= 10; ++trainers) {
    for (int culprit = 0; culprit < trainers; ++culprit) {
      SimulatedJob job = job_with_generators(trainers, 2 + culprit);
      EXPECT_FALSE(job.judge().stall()) << "trainers that all wait for the next batch";
      --job.rank(culprit).communicators.back().queued;
      job.rank(culprit).stack = stack_that_waits(Stack::Wait::blocked, "load (data.py:41)");
      const judge::JobActivity activity = job.judge();
      EXPECT_THAT(blamed_in(activity), ElementsAre(culprit)) << trainers;
      EXPECT_FALSE(activity.is_moving());
    }
  }
}

TEST(AnyHang, ARankInAnEventLoopIsNotIdleWhileACollectiveAwaitsIt) {
  for (const bool may_idle : {false, true}) {
    for (int culprit = 0; culprit < 3; ++culprit) {
      SimulatedJob job = marked_job(3);
      --job.world(culprit).queued;
      job.rank(culprit).stack = stack_that_waits(Stack::Wait::blocked, "reward (rl.py:36)", Stack::State::idle);
      EXPECT_THAT(blamed_in(job.judge({.may_idle = may_idle})), ElementsAre(culprit));
    }
  }
}

TEST(AnyHang, CountersThatWereSwitchedOffBlameNobody) {
  SimulatedJob job = marked_job(4);
  job.world(2).queued = 40;
  job.rank(2).stack->is_uncounted = true;
  EXPECT_THAT(blamed_in(job.judge()), IsEmpty());
}

TEST(AnyHang, AWaitIsCalledHarmlessOnlyIfItsRankWorks) {
  const auto verdict_on = [](Stack::Wait wait, Stack::Work work) {
    SimulatedJob job = marked_job(3);
    --job.world(0).queued;
    job.rank(0).stack = stack_that_waits(wait, "work (train.py:9)");
    job.rank(0).stack->work = work;
    job.rank(0).stack->is_inspected = true;
    return job.judge().stall().value().verdict;
  };
  EXPECT_FALSE(verdict_on(Stack::Wait::blocked, Stack::Work::unknown).may_be_harmless);
  EXPECT_TRUE(verdict_on(Stack::Wait::timer, Stack::Work::unknown).may_be_harmless);
  EXPECT_THAT(verdict_on(Stack::Wait::none, Stack::Work::unknown).summary, Not(HasSubstr("checkpoint")));
  for (const auto& [work, word] :
       {std::pair(Stack::Work::checkpoint, "checkpoint"), std::pair(Stack::Work::compile, "compiling"),
        std::pair(Stack::Work::evaluation, "evaluating"), std::pair(Stack::Work::generation, "generating")}) {
    const Verdict verdict = verdict_on(Stack::Wait::none, work);
    EXPECT_TRUE(verdict.may_be_harmless);
    EXPECT_THAT(verdict.summary, HasSubstr(word));
  }
}

}  // namespace
}  // namespace whichrank::test
