// A job that prints nothing, as the operator sees it by counters and stacks. Each of its four pods has one rank.

#include "tests/lib/stall/simulated_job.h"
#include "tests/operator/job.h"

namespace whichrank::op {
namespace {

using test::SimulatedJob;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

class Silent : public Job {
 protected:
  // Reports once a second, through the wire's format. `make` is told for how many seconds it has done so.
  Writes report(int seconds, const std::function<SimulatedJob(Seconds)>& make) {
    Writes writes;
    for (int second = 0; second < seconds; ++second) {
      SimulatedJob job = make(Seconds(second));
      for (int index = 0; index < 4; ++index) {
        Activity activity = job.pods().front();
        activity.ranks = {job.rank(index)};
        activity.at = activity.sent_at = now.wall;
        const Json sent = to_json(SidecarReport{.progress = progress, .activity = activity}, now.steady);
        tracker->on_report(name_of(index), *protocol::sidecar_report_from_json(sent, now.steady), now);
      }
      for (Write& write : after(1)) writes.push_back(std::move(write));
    }
    return writes;
  }

  static SimulatedJob moving(Seconds /*since*/) { return SimulatedJob(4, 0s); }
  static SimulatedJob stuck(Seconds since) {
    SimulatedJob job(4, 2s + since);
    --job.world(2).queued;
    job.rank(2).stack = SimulatedJob::stack(Stack::State::busy, "load (data.py:41)");
    return job;
  }

  static std::string last(const Writes& writes, const std::string& topic, const std::string& annotation) {
    return json_string(only(writes, topic).at(only(writes, topic).size() - 1).body,
                       {"metadata", "annotations", "whichrank.dev/" + annotation});
  }
  const judge::JobTimes& times() { return tracker->inventory().running.at(0)->status().times; }

  ProgressReport progress;
};

TEST_F(Silent, AStallIsAPauseThenAnAlarmAndIsWithdrawn) {
  EXPECT_THAT(only(report(20, moving), "notice"), IsEmpty());
  const Writes pause = report(10, stuck);
  EXPECT_THAT(last(pause, "notice", "diagnosis"), HasSubstr("is in load (data.py:41)"));
  EXPECT_THAT(last(routine, "ranks", "ranks"), HasSubstr(R"("ranks":"2","state":"stuck")"));
  EXPECT_TRUE(diagnosis.is_null());
  EXPECT_EQ(last(report(2, moving), "notice", "diagnosis"), "");

  report(400, stuck);
  EXPECT_EQ(culprit(), "rank 2 (pod trainer-2, node gpu-2)");
  EXPECT_EQ(json_string(diagnosis["status"]["stacks"][0], {"where"}), "in load (data.py:41)");
  report(30, moving);
  EXPECT_TRUE(json_bool(diagnosis, {"status", "withdrawn"}));
  EXPECT_NEAR(times().progress.count(), 52, 3);
  EXPECT_NEAR(times().waiting.count(), 309, 3);
  EXPECT_NEAR(times().stalled.count(), 101, 3);
}

TEST_F(Silent, AnAlarmThatNamesNobodyEndsTheJobOnlyOnceItsDumpsHaveHadTime) {
  const auto all_wait = [](Seconds since) {
    SimulatedJob job(4, 2s + since);
    for (int rank = 0; rank < 4; ++rank)
      job.rank(rank).stack = SimulatedJob::stack(Stack::State::busy, "step (a.py:1)", 2s + since);
    return job;
  };
  policy.ending = JobPolicy::Ending::always;
  for (const bool has_pipes : {false, true}) {
    diagnosis = {};
    written.clear();
    start_replica();
    progress = {};
    report(20, moving);
    progress = {.moves = 1, .printed_at = now.steady - 3s, .quiet_since = now.steady, .can_sample = has_pipes};
    const Writes at_alarm = report(320, all_wait);
    ASSERT_EQ(json_string(diagnosis, {"status", "reason"}), "CollectiveStalled");
    EXPECT_EQ(only(at_alarm, "end").empty(), has_pipes);
    EXPECT_EQ(only(report(90, [&](Seconds since) { return all_wait(since + 320s); }), "end").empty(), !has_pipes);
  }
}

TEST_F(Silent, PodsThatAreNoLongerHeardRaiseNoAlarm) {
  report(20, moving);
  report(3, stuck);
  after(600);
  EXPECT_TRUE(diagnosis.is_null());
}

TEST_F(Silent, ATimeoutWaitsForTheNextStepsOnlyIfTheCountersHaveLatelyMoved) {
  const auto time_out = [&](Seconds still_for) {
    for (int index = 0; index < 4; ++index) {
      SidecarReport report = recorded(index);
      report.activity = SimulatedJob(4, still_for).pods().front();
      report.activity->at = report.activity->sent_at = now.wall;
      tracker->on_report(name_of(index), std::move(report), now);
    }
    after(4);
  };
  report(20, moving);
  time_out(0s);
  time_out(4s);
  EXPECT_TRUE(diagnosis.is_null());
  time_out(600s);
  EXPECT_EQ(culprit(), "rank 2 (pod trainer-2, node gpu-2)");
}

TEST_F(Silent, ALateRanksPodSaysSo) {
  const Writes writes = report(3, [](Seconds) {
    SimulatedJob job(4, 0s);
    job.set_arrivals([](int rank, int) { return rank == 3 ? 10ms : 0ms; });
    return job;
  });
  EXPECT_THAT(last(writes, "straggler/trainer-3", "straggler"),
              HasSubstr("Rank 3 (pod trainer-3, node gpu-3) is 10 ms late"));
}

TEST_F(Silent, APodSaysWhyItIsNotWatchedUntilItIs) {
  const Writes writes = report(3, [](Seconds) {
    SimulatedJob job(4, 0s);
    job.pods().front().unwatched = "Stacks are not read.";
    return job;
  });
  EXPECT_EQ(only(writes, "unwatched").size(), 4);
  EXPECT_EQ(last(writes, "unwatched", "unwatched"), "Stacks are not read.");
  EXPECT_EQ(last(report(3, moving), "unwatched", "unwatched"), "");
}

}  // namespace
}  // namespace whichrank::op
