// Counters never wait for stacks. The clock is the test's, and the agent answers only when the test lets it.

#include "lib/monitor/rank_poller.h"

#include <gmock/gmock.h>

#include <atomic>
#include <random>
#include <semaphore>

#include "tests/sidecar/counted_rank.h"
#include "tests/support/scratch.h"

namespace whichrank {
namespace {

class WatchedPod {
 public:
  enum class Agent { refuses, is_silent };

  explicit WatchedPod(Agent agent) : agent_(agent) {}
  WatchedPod(const WatchedPod&) = delete;
  ~WatchedPod() { may_answer_.release(); }

  void step(Seconds after = 0.2s) {
    now_ = {now_.steady + after, now_.wall + after};
    poller_.step(now_);
    // A refusal comes at once, and wakes the monitor.
    if (agent_ == Agent::refuses && poller_.awaits_stacks()) answer();
  }
  void wait(Seconds time) {
    for (const SteadyTime end = now_.steady + time; now_.steady < end;) step();
  }
  void train(int steps, Seconds each = 0.2s) {
    for (int i = 0; i < steps; ++i) {
      wait(each - 0.21s);
      rank_.call_nccl();
      step();
    }
  }
  void answer() {
    may_answer_.release();
    has_answered_.acquire();
    poller_.step(now_);
  }
  // Until a standstill is sent as urgent.
  Seconds time_to_report() {
    const SteadyTime began = now_.steady;
    while (!(last_urgent_ && last_urgent_->is_overdue) && now_.steady - began < 1min) step();
    return now_.steady - began;
  }

  std::shared_ptr<const Activity> activity(Seconds later = 0s) const {
    return poller_.reading(now_.steady + later).activity;
  }
  const Activity& last_urgent() const { return *last_urgent_; }
  int requests() const { return requests_; }
  const Now& now() const { return now_; }

 private:
  Result<Activity> read_stacks() {
    const int request = ++requests_;
    may_answer_.acquire();
    if (agent_ == Agent::refuses) return Error{"connection refused"};
    return Activity{.ranks = {{.pid = 100, .stack = Stack{.key = "request " + std::to_string(request)}}}};
  }

  const Agent agent_;
  test::Scratch folder_;
  test::CountedRank rank_{folder_.path(), 0, 2};
  Now now_{SteadyTime(1000s), WallTime(2000s)};
  std::counting_semaphore<> may_answer_{0};
  std::counting_semaphore<> has_answered_{0};
  std::atomic<int> requests_ = 0;
  std::shared_ptr<const Activity> last_urgent_;
  RankPoller poller_{{.counters = folder_.path(),
                      .read_stacks = [this](const StackQuery&, const std::stop_token&) { return read_stacks(); },
                      .on_urgent_change = [this] { last_urgent_ = activity(); }},
                     [this] { has_answered_.release(); },
                     now_.steady};
};

using Agent = WatchedPod::Agent;

TEST(SilentAgent, DelaysAStandstillsReportByAtMostASecond) {
  for (int job = 0; job < 40; ++job) {
    std::mt19937 random(job);
    const int steps = std::uniform_int_distribution(1, 12)(random);
    const Seconds each(std::uniform_real_distribution(0.2, 6.0)(random));
    const auto delay_with = [&](Agent agent) {
      WatchedPod pod(agent);
      pod.train(steps, each);
      return pod.time_to_report().count();
    };
    const double refused = delay_with(Agent::refuses);
    EXPECT_LT(refused, 10) << job;
    EXPECT_THAT(delay_with(Agent::is_silent) - refused, testing::AllOf(testing::Gt(0), testing::Le(1))) << job;
  }
}

TEST(SilentAgent, StopsNeitherTheCountersNorTheirReports) {
  WatchedPod pod(Agent::is_silent);
  pod.train(20);
  EXPECT_LT(pod.time_to_report(), 2.5s);
  for (int i = 0; i < 100; ++i) {
    pod.wait(1s);
    ASSERT_TRUE(pod.activity()->is_overdue);
    ASSERT_LT(pod.now().wall - pod.activity()->at, 1.3s);
  }
  pod.train(1);
  EXPECT_FALSE(pod.last_urgent().is_overdue);
  EXPECT_EQ(pod.last_urgent().ranks.at(0).communicators.at(0).queued, 21);
  pod.answer();
  EXPECT_EQ(pod.requests(), 1) << "a reading that hangs costs one thread";
}

TEST(SilentAgent, IsNotAskedAboutAJobThatMoves) {
  WatchedPod pod(Agent::is_silent);
  pod.train(200);
  EXPECT_FALSE(pod.activity()->is_overdue);
  EXPECT_EQ(pod.requests(), 0);
}

TEST(LateStacks, AreSentWhenTheyCome) {
  WatchedPod pod(Agent::is_silent);
  pod.train(20);
  pod.wait(10s);
  EXPECT_FALSE(pod.last_urgent().ranks.at(0).stack);
  pod.answer();
  ASSERT_TRUE(pod.last_urgent().ranks.at(0).stack);
  EXPECT_EQ(pod.last_urgent().ranks.at(0).stack->key, "request 1");
}

TEST(LateStacks, AreDroppedIfTheJobHasMovedSinceTheRequest) {
  WatchedPod pod(Agent::is_silent);
  pod.train(20);
  pod.wait(5s);
  pod.train(1);
  pod.wait(5s);
  pod.answer();
  pod.wait(2s);
  EXPECT_TRUE(pod.activity()->is_overdue);
  EXPECT_FALSE(pod.activity()->ranks.at(0).stack);
  pod.answer();
  ASSERT_TRUE(pod.activity()->ranks.at(0).stack);
  EXPECT_EQ(pod.activity()->ranks.at(0).stack->key, "request 2");
}

TEST(CountersThatCannotBePolled, AreNoLongerReported) {
  WatchedPod pod(Agent::refuses);
  pod.train(20);
  EXPECT_TRUE(pod.activity(1s));
  EXPECT_FALSE(pod.activity(RankPoller::kStaleAfter + 0.1s));
}

}  // namespace
}  // namespace whichrank
