#include "tests/operator/job.h"

namespace whichrank::op {
namespace {

using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::SizeIs;

TEST_F(Job, AHealthyOneCostsNoWrite) {
  for (int i = 0; i < 4; ++i) on_report(i, false);
  EXPECT_THAT(after(30), IsEmpty());
}

TEST_F(Job, AStallGetsOneVerdictAndOneWriteForEachPod) {
  const Writes writes = stall();
  EXPECT_EQ(culprit(), "rank 2 (pod trainer-2, node gpu-2)");
  EXPECT_THAT(only(writes, "diagnosis"), SizeIs(1));
  EXPECT_THAT(only(writes, "notice"), SizeIs(4));
  EXPECT_THAT(only(writes, "event"), SizeIs(5));
  EXPECT_EQ(only(writes, "notice/trainer-2").at(0).priority, Write::Priority::culprit);
  for (int i = 0; i < 4; ++i) on_report(i);
  EXPECT_THAT(after(30), IsEmpty());
}

TEST_F(Job, SilenceFromBeforeTheFailureBlamesNobody) {
  for (int i = 0; i < 4; ++i) on_report(i, false);
  for (const int victim : {0, 1, 2}) tracker->on_report(name_of(victim), recorded(victim == 2 ? 3 : victim), now);
  EXPECT_THAT(after(3), IsEmpty());
  after(10);
  EXPECT_EQ(culprit(), "none singled out");
  EXPECT_THAT(dump_json(diagnosis["status"]["notes"]), HasSubstr("1 of 4 pods was not seen"));
}

TEST_F(Job, APodWhoseOutputCannotBeReadIsNotSilent) {
  for (const int victim : {0, 1, 3}) on_report(victim);
  after(3);
  tracker->on_report(name_of(2), {.sees_output = false}, now);
  after(20);
  EXPECT_EQ(culprit(), "none singled out");
}

TEST_F(Job, ANewLeaderFinishesPublishingAndKeepsTheBetterVerdict) {
  refused = {"notice"};
  const Writes first = stall();
  refused.clear();
  start_replica();
  on_report(0);
  const Writes second = after(30);
  EXPECT_THAT(only(second, "diagnosis"), IsEmpty());
  ASSERT_THAT(only(second, "notice"), SizeIs(4));
  EXPECT_EQ(only(second, "notice")[0].body, only(first, "notice")[0].body);
  EXPECT_EQ(only(second, "event")[0].key, only(first, "event")[0].key);
}

TEST_F(Job, ANewLeaderNamesTheCulpritThatTheOldOneCouldNot) {
  on_report(0);
  on_report(3);
  after(15);
  ASSERT_EQ(culprit(), "none singled out");
  start_replica();
  for (const int victim : {0, 1, 3}) end_unheard(victim);
  after(3);
  on_report(2);
  after(1);
  EXPECT_EQ(culprit(), "rank 2 (pod trainer-2, node gpu-2)");
}

TEST_F(Job, ANewLeaderGivesSilentPodsTimeToFindIt) {
  start_replica();
  for (const int victim : {0, 1, 3}) on_report(victim);
  EXPECT_THAT(after(20), IsEmpty());
  on_report(2);
  after(1);
  EXPECT_EQ(culprit(), "rank 2 (pod trainer-2, node gpu-2)");
}

TEST_F(Job, TerminationMessagesStandInForAnOperatorThatWasDown) {
  for (const int victim : {0, 1, 3}) end_unheard(victim);
  after(3);
  on_report(2);
  after(1);
  EXPECT_EQ(culprit(), "rank 2 (pod trainer-2, node gpu-2)");
}

TEST_F(Job, DeletingAHealthyOneIsNoFailure) {
  for (int i = 0; i < 4; ++i) {
    jobs::Pod deleted = pod(i, PodOutcome::deleted);
    deleted.deleting = true;
    tracker->pod_changed(deleted, now);
    on_report(i);
    tracker->pod_deleted(deleted.uid, now);
  }
  EXPECT_THAT(after(30), IsEmpty());
}

TEST_F(Job, ClearingAFailedOneAwayChangesNothing) {
  stall();
  jobs::Pod deleted = pod(0, PodOutcome::deleted);
  deleted.deleting = true;
  tracker->pod_changed(deleted, now);
  tracker->pod_deleted(deleted.uid, now);
  EXPECT_THAT(after(30), IsEmpty());
}

TEST_F(Job, AVerdictDoesNotDecayAsItsPodsGo) {
  stall();
  const std::string reason = json_string(diagnosis, {"status", "reason"});
  for (int i = 0; i < 4; ++i) tracker->pod_changed(pod(i, PodOutcome::failed), now);
  for (int minute = 0; minute < 4; ++minute) {
    after(60);
    tracker->sweep(now);
  }
  EXPECT_EQ(json_string(diagnosis, {"status", "reason"}), reason);
  EXPECT_EQ(culprit(), "rank 2 (pod trainer-2, node gpu-2)");
}

TEST_F(Job, AReplacementPodStartsAnotherAttempt) {
  tracker->pod_changed(pod(0, PodOutcome::failed), now);
  jobs::Pod replacement = pod(0);
  replacement.uid = "replacement";
  tracker->pod_changed(replacement, now);
  const Writes writes = after(30);
  EXPECT_THAT(only(writes, "notice"), SizeIs(4));
  EXPECT_THAT(only(writes, "notice/replacement"), IsEmpty());
}

TEST_F(Job, AFailedPodIsHeldUntilItShowsTheVerdict) {
  jobs::Pod ending = pod(0);
  ending.work_ended = true;
  ending.state.outcome = PodOutcome::failed;
  tracker->pod_changed(ending, now);
  SidecarReport last = recorded(0);
  last.is_last = true;
  EXPECT_TRUE(tracker->on_report(ending.uid, last, now).reply.hold);
  refused = {"notice"};
  ASSERT_THAT(only(after(15), "notice/trainer-0"), testing::Not(IsEmpty()));
  EXPECT_TRUE(tracker->on_report(ending.uid, last, now).reply.hold);
  refused.clear();
  after(20);
  EXPECT_FALSE(tracker->on_report(ending.uid, last, now).reply.hold);
}

TEST_F(Job, AVerdictIsWithdrawnIfTheJobGoesOn) {
  stall();
  for (int i = 0; i < 4; ++i) on_report(i, false);
  EXPECT_THAT(after(60), IsEmpty());  // a restarted sidecar, too, may have nothing to report
  const Writes writes = train(5);
  EXPECT_TRUE(json_bool(diagnosis, {"status", "withdrawn"}));
  EXPECT_TRUE(only(writes, "notice").at(3).body["metadata"]["labels"].at("whichrank.dev/reason").is_null());
}

TEST_F(Job, APodThatNeverReportsIsLabelled) {
  for (int i = 0; i < 3; ++i) on_report(i, false);
  const Writes writes = after(70);
  ASSERT_THAT(writes, SizeIs(1));
  EXPECT_EQ(writes[0].key, "unreported/trainer-3");
}

TEST_F(Job, ADiagnosisIsDeletedWhenItExpires) {
  stall();
  now.wall += 5000s;
  EXPECT_THAT(only(after(1), "diagnosis"), IsEmpty()) << "its pods still hold their GPUs";
  for (int index = 0; index < 4; ++index) end_unheard(index);
  after(1);
  now.wall += 990s;
  EXPECT_THAT(only(after(1), "diagnosis"), IsEmpty());
  now.wall += 20s;
  EXPECT_EQ(only(after(1), "diagnosis").at(0).verb, Write::Verb::remove);
}

TEST(DiagnosisObject, IsBoundedAtAnySize) {
  Verdict verdict{.reason = "PeerLost", .waiting_ranks = std::string(100000, '1')};
  verdict.culprits.assign(5000, {1, "pod", "node"});
  verdict.evidence.assign(5000, {.text = std::string(5000, 'x')});
  EXPECT_LT(dump_json(diagnosis_object({"ns", "name"}, verdict, {})).size(), 64U << 10);
}

TEST_F(Job, GivesOnlyFourPodsAPlaceFromWhichToAskRas) {
  for (int i = 4; i < 8; ++i) tracker->pod_changed(pod(i), now);
  int placed = 0;
  for (int i = 0; i < 8; ++i) placed += tracker->on_report(name_of(i), {}, now).reply.place ? 1 : 0;
  EXPECT_EQ(placed, 4);
}

class Sweep : public Job {
 protected:
  void SetUp() override {
    workload = jobs::kIndependent;
    Job::SetUp();
  }
};

TEST_F(Sweep, KeepsOneTrialsFailureOffTheOthers) {
  tracker->pod_changed(pod(1, PodOutcome::failed), now);
  const Writes marks = only(after(15), "notice");
  ASSERT_THAT(marks, SizeIs(1));
  EXPECT_EQ(marks[0].key, "notice/trainer-1");
}

TEST_F(Sweep, IsAGangOnceItsOutputShowsRanksInOtherPods) {
  for (const int victim : {0, 1, 3}) on_report(victim);
  after(1);
  const Writes writes = stall();
  EXPECT_THAT(only(writes, "diagnosis"), SizeIs(1));
  EXPECT_EQ(culprit(), "rank 2 (pod trainer-2, node gpu-2)");
}

TEST_F(Sweep, KeepsOneDiagnosisIfItTurnsOutToBeAGangLate) {
  tracker->pod_changed(pod(2, PodOutcome::oom_killed), now);
  tracker->pod_changed(pod(0, PodOutcome::failed), now);
  ASSERT_THAT(only(after(15), "diagnosis"), SizeIs(2));
  on_report(1);
  on_report(3);
  const Writes writes = only(after(15), "diagnosis");
  ASSERT_THAT(writes, SizeIs(2));
  EXPECT_EQ(writes[1].verb, Write::Verb::remove);
  EXPECT_NE(writes[0].key, writes[1].key);
  EXPECT_THAT(culprit(), HasSubstr("pod trainer-2"));
}

TEST_F(Job, SetsCodeFaultOnlyOnceTheCulpritsContainerHasDied) {
  diagnosis::Digester digester(catalogue(), "");
  digester.feed(digester.open("log"), "[rank2]:   File \"a.py\", line 1, in main\n[rank2]: KeyError: 'text'\n");
  tracker->on_report(name_of(2), {.digest = digester.digest()}, now);
  EXPECT_THAT(after(15), IsEmpty());

  for (const int victim : {0, 1, 3}) on_report(victim);
  after(3);
  tracker->on_report(name_of(2), {.digest = digester.digest()}, now);
  const Json while_alive = only(after(1), "notice/trainer-2").at(0).body;
  EXPECT_EQ(json_string(diagnosis, {"status", "reason"}), "ApplicationError");
  EXPECT_FALSE(while_alive.contains("status"));
  jobs::Pod died = pod(2, PodOutcome::failed);
  died.state.exit_code = 1;
  died.state.ended_at = now.wall;
  tracker->pod_changed(died, now);
  after(3);
  EXPECT_EQ(pod(2).fault_condition, names::kCodeFault);
}

TEST_F(Job, ABlockedPodLosesItsMarksOnceItStarts) {
  jobs::Pod blocked = pod(0);
  blocked.state.outcome = PodOutcome::blocked;
  tracker->pod_changed(blocked, now);
  after(1);
  ASSERT_EQ(json_string(diagnosis, {"status", "reason"}), "PreflightFailed");
  tracker->pod_changed(pod(0), now);
  EXPECT_THAT(only(after(1), "notice"), SizeIs(4));
  EXPECT_TRUE(json_bool(diagnosis, {"status", "withdrawn"}));
}

TEST_F(Job, IsStillWatchedAfterARestartThatIsOlderThanAnyDiagnosis) {
  jobs::Pod restarted = pod(0);
  restarted.state_since_restart = restarted.state;
  restarted.state.outcome = PodOutcome::failed;
  restarted.state.ended_at = now.wall - 2 * policy.diagnosis_lifetime;
  tracker->pod_changed(restarted, now);
  EXPECT_THAT(after(15), IsEmpty());
  restarted.state.ended_at = now.wall;
  tracker->pod_changed(restarted, now);
  EXPECT_THAT(only(after(15), "diagnosis"), SizeIs(1));
}

TEST_F(Job, PodsThatOneFaultBlocksInTurnShareADiagnosis) {
  std::set<std::string> names;
  int messages = 0;
  const auto block = [&](int retry, const std::string& node) {
    jobs::Pod blocked = pod(0, PodOutcome::blocked);
    if (retry > 0) blocked.uid = blocked.state.pod = "retry-" + std::to_string(retry);
    if (retry > 0) blocked.created = now.wall;
    blocked.state.node = node;
    blocked.state.exit_code = 91;
    blocked.state.ended_at = now.wall;
    tracker->pod_changed(blocked, now);
    for (const Write& write : only(after(10), "diagnosis")) {
      names.insert(write.key);
      messages += write.notify ? 1 : 0;
    }
  };
  for (int retry = 0; retry < 4; ++retry) block(retry, "gpu-0");
  EXPECT_EQ(names.size(), 1);
  EXPECT_EQ(messages, 1);
  block(4, "gpu-9");
  EXPECT_EQ(names.size(), 2);
}

TEST_F(Job, SoDoThoseOfAJobThatIsNotIndexedUnderAnyLeader) {
  workload = jobs::kIndependent;
  for (int retry = 0; retry < 4; ++retry) {
    if (retry % 2 == 0) start_replica();
    jobs::Pod blocked = pod(0, PodOutcome::blocked);
    blocked.uid = blocked.state.pod = "retry-" + std::to_string(retry);
    blocked.job.slot.clear();
    blocked.created = now.wall;
    blocked.state.exit_code = 91;
    blocked.state.ended_at = now.wall;
    tracker->pod_changed(blocked, now);
    after(40);
    EXPECT_EQ(diagnosis["status"]["incident"]["count"], retry + 1);
  }
  EXPECT_THAT(diagnoses, SizeIs(1));
}

}  // namespace
}  // namespace whichrank::op
