// A running job that stalls, as the operator sees it. Only the first pod prints progress.

#include <random>

#include "lib/evidence/reports/report.h"
#include "tests/operator/job.h"

namespace whichrank::op {
namespace {

using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::SizeIs;

class Running : public Job {
 protected:
  SamplingDirective send(int index, ProgressReport progress, bool with_dump = false) {
    SidecarReport report = recorded(index, false);
    if (index == 0) {
      progress.moves += steps;
      progress.printed_at = printed_at;
      if (now.steady > printed_at + 2.5s) progress.quiet_since = printed_at + 2.5s;
    }
    progress.can_sample = true;
    report.progress = progress;
    if (with_dump) {
      const std::string name = "trace_" + std::to_string(index);
      const auto dump = read_file(test::source_path("tests/recordings/jobs/stall/input/" + name));
      add_report(report.digest, *diagnosis::read_report(name, *dump));
      report.digest.traces_confirmed = true;
      ++report.hash;
    }
    return tracker->on_report(name_of(index), report, now).reply.directive;
  }

  Writes step() {
    ++steps;
    printed_at = now.steady;
    for (int i = 0; i < 4; ++i) send(i, {});
    return after(1);
  }

  void hold(int index) {
    send(index, {.sampling = true, .held_for = now.steady - printed_at, .sampled_at = now.steady}, true);
  }

  // Every pod's samples stay the same for this much longer.
  Writes stand_still(double seconds) {
    Writes writes = after(seconds);
    for (int i = 0; i < 4; ++i) hold(i);
    for (Write& write : after(1)) writes.push_back(std::move(write));
    return writes;
  }

  static Json annotation(const Write& write, const std::string& name = "diagnosis") {
    return write.body["metadata"]["annotations"].at("whichrank.dev/" + name);
  }
  static Json label(const Write& write) { return write.body["metadata"]["labels"].at("whichrank.dev/reason"); }
};

TEST_F(Running, NoPodIsAskedForADumpBeforeTheAlarmIsDue) {
  for (unsigned seed = 1; seed <= 20; ++seed) {
    std::mt19937 random(seed);
    policy.alarm_seconds = Seconds(10 + random() % 600);
    start_replica();
    step();
    while (now.steady - printed_at < 2 * policy.alarm_seconds) {
      after(static_cast<double>(3 + random() % 20));
      const bool is_due = now.steady - printed_at > policy.alarm_seconds;
      for (int i = 0; i < 4; ++i) EXPECT_EQ(send(i, {}).sample, is_due) << (now.steady - printed_at).count();
    }
    step();
    EXPECT_EQ(send(1, {}).sample, false);
  }
}

TEST_F(Running, AJobWithOnlyDumpsReachesItsAlarmAndVerdict) {
  step();
  while (send(0, {}).sample != true) {
    ASSERT_LT(now.steady - printed_at, 310s);
    after(5);
  }
  const Writes alarm = stand_still(30);
  EXPECT_EQ(label(only(alarm, "notice").at(0)), "CollectiveStalled");
  EXPECT_THAT(annotation(only(alarm, "notice").at(0)).get<std::string>(), HasSubstr("Rank 2 "));
}

TEST_F(Running, IfAllowedSilentPodsSampleOnceThePrintingOneHasFallenQuiet) {
  policy.samples_before_alarm = true;
  start_replica();
  EXPECT_EQ(send(1, {}).sample, std::nullopt);
  step();
  EXPECT_EQ(send(1, {}).sample, false);
  after(3);
  send(0, {});
  after(0.2);
  EXPECT_EQ(send(0, {}).sample, true);
  EXPECT_EQ(send(1, {}).sample, true);
  step();
  EXPECT_EQ(send(1, {}).sample, false);
}

TEST_F(Running, APodThatStoppedPrintingForGoodIsNoSilence) {
  step();
  const ProgressReport quiet{.moves = 1, .printed_at = now.steady - 4s, .quiet_since = now.steady - 1s};
  step();
  EXPECT_EQ(send(3, quiet).sample, false);
}

TEST_F(Running, APauseIsAnAnnotationAndThenAQuietDiagnosisAndBothAreRemoved) {
  step();
  const Writes writes = stand_still(5);
  ASSERT_THAT(writes, SizeIs(4));
  EXPECT_THAT(annotation(writes[0]).get<std::string>(),
              HasSubstr("Rank 2 (pod trainer-2, node gpu-2) has not entered"));
  EXPECT_TRUE(label(writes[0]).is_null());
  const Writes record = stand_still(200);
  ASSERT_THAT(record, SizeIs(1));
  EXPECT_EQ(record[0].body["status"]["kind"], "pause");
  EXPECT_FALSE(record[0].notify);

  const Writes withdrawal = only(step(), "notice");
  EXPECT_THAT(diagnoses, IsEmpty());
  ASSERT_THAT(withdrawal, SizeIs(4));
  EXPECT_TRUE(annotation(withdrawal[0]).is_null());
  EXPECT_NEAR(tracker->inventory().running.at(0)->status().memory.longest_pause.count(), 208, 1);
}

TEST_F(Running, AnAlarmIsPublishedOnceAndMustOutlastEarlierPauses) {
  step();
  stand_still(5);
  const Writes alarm = stand_still(400);
  EXPECT_EQ(label(only(alarm, "notice").at(0)), "CollectiveStalled");
  EXPECT_THAT(only(alarm, "event"), SizeIs(5));
  EXPECT_TRUE(only(alarm, "diagnosis").at(0).notify);
  EXPECT_THAT(only(alarm, "end"), IsEmpty());
  EXPECT_THAT(stand_still(30), IsEmpty());

  step();
  EXPECT_TRUE(only(train(5), "diagnosis").at(0).notify);
  EXPECT_TRUE(json_bool(diagnosis, {"status", "withdrawn"}));
  EXPECT_THAT(only(stand_still(600), "event"), IsEmpty());
  EXPECT_THAT(only(stand_still(100), "event"), SizeIs(5));
}

TEST_F(Running, TimeAloneRaisesNoAlarm) {
  step();
  stand_still(5);
  EXPECT_THAT(after(1000), IsEmpty());
}

TEST_F(Running, OnePodWhoseSamplesChangeEndsTheStall) {
  step();
  stand_still(5);
  send(3, {.moves = 1, .changed_at = now.steady, .sampling = true});
  EXPECT_TRUE(annotation(after(1).at(0)).is_null());
  for (int i = 0; i < 3; ++i) hold(i);
  EXPECT_THAT(after(30), IsEmpty());
}

TEST_F(Running, APodThatIsLateWithItsSamplesIsNotBlamed) {
  step();
  after(5);
  hold(0);
  hold(1);
  send(2, {.sampling = true}), send(3, {.sampling = true});
  EXPECT_THAT(after(55), IsEmpty());
  EXPECT_THAT(annotation(after(10).at(0)).get<std::string>(), HasSubstr("does not single out"));
}

TEST_F(Running, ARestartedSidecarChangesNothing) {
  step();
  stand_still(400);
  send(2, {});
  EXPECT_THAT(after(30), IsEmpty());
  EXPECT_THAT(stand_still(5), IsEmpty());
}

TEST_F(Running, ANewLeaderKeepsAnAlarmUntilTheJobMoves) {
  step();
  stand_still(400);
  start_replica();
  EXPECT_THAT(only(stand_still(5), "diagnosis"), IsEmpty());
  after(2);
  const Write withdrawal = only(train(5), "diagnosis").at(0);
  EXPECT_TRUE(json_bool(withdrawal.body, {"status", "withdrawn"}));
}

TEST_F(Running, ANewLeaderClearsAPauseThatEndedMeanwhile) {
  patch_pod(name_of(1), {{"metadata", {{"annotations", {{names::kDiagnosisAnnotation, "CollectiveStalled: ..."}}}}}});
  EXPECT_THAT(after(5), IsEmpty());
  const Writes writes = step();
  ASSERT_THAT(writes, SizeIs(1));
  EXPECT_TRUE(annotation(writes[0]).is_null());
}

TEST_F(Running, ATimeoutReplacesTheStall) {
  step();
  stand_still(400);
  stall();
  EXPECT_EQ(json_string(diagnosis, {"status", "reason"}), "CollectiveTimeout");
  EXPECT_EQ(send(2, {}).sample, false);
}

TEST_F(Running, ALastPauseLeavesNothingOnAJobThatSucceeded) {
  step();
  stand_still(5);
  for (int i = 0; i < 4; ++i) tracker->pod_changed(pod(i, PodOutcome::succeeded), now);
  EXPECT_TRUE(annotation(after(1).at(3)).is_null());
}

TEST_F(Running, AStragglersPodSaysSo) {
  for (int i = 0; i < 2; ++i) step(), stand_still(5);
  EXPECT_THAT(only(step(), "straggler"), IsEmpty());
  stand_still(5);
  const Writes writes = only(step(), "straggler");
  ASSERT_THAT(writes, SizeIs(1));
  EXPECT_EQ(writes[0].key, "straggler/trainer-2");
  EXPECT_THAT(annotation(writes[0], "straggler").get<std::string>(), HasSubstr("kept the others waiting in 3"));
}

TEST_F(Running, IsEndedOnlyIfBothTheChartAndThePodSaySo) {
  using Ending = JobPolicy::Ending;
  for (const auto& [ending, choice, ended] : {std::tuple{Ending::never, "end", false},
                                              {Ending::annotated, "", false},
                                              {Ending::always, "keep", false},
                                              {Ending::always, "", true},
                                              {Ending::annotated, "end", true}}) {
    policy.ending = ending;
    diagnosis = {};
    written.clear();
    start_replica();
    jobs::Pod annotated = pod(1);
    annotated.on_stall = choice;
    annotated.alarm_seconds = 20s;
    tracker->pod_changed(annotated, now);
    step();
    EXPECT_THAT(only(stand_still(5), "end"), IsEmpty());
    EXPECT_THAT(only(stand_still(20), "end"), SizeIs(ended ? 4 : 0)) << choice;
  }
  for (int i = 0; i < 4; ++i) tracker->pod_changed(pod(i, PodOutcome::failed), now);
  after(60);
  EXPECT_EQ(json_string(diagnosis, {"status", "reason"}), "CollectiveStalled");
  EXPECT_FALSE(json_bool(diagnosis, {"status", "withdrawn"}));
}

TEST_F(Running, ANewLeaderKeepsTheVerdictOfAHangThatWasEnded) {
  step();
  stand_still(400);
  start_replica();
  for (int i = 0; i < 4; ++i) {
    jobs::Pod ended = pod(i, PodOutcome::failed);
    ended.past_deadline = true;
    tracker->pod_changed(ended, now);
  }
  EXPECT_THAT(only(after(60), "diagnosis"), IsEmpty());
}

}  // namespace
}  // namespace whichrank::op
