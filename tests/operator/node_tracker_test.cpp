// A node's health: its faults, conditions and taints, and the circuit breaker.

#include "tests/operator/fleet.h"

namespace whichrank::op {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

TEST_F(Fleet, AFaultIsMarkedAndClearedLeavingOtherTaints) {
  agent_says(0, Status::fail);
  settle();
  EXPECT_EQ(node(0).fault_reason, "RdmaPortsFailed");
  EXPECT_TRUE(node(0).is_tainted());
  agent_says(0, Status::pass);
  settle();
  EXPECT_EQ(node(0).fault_reason, "");
  EXPECT_EQ(objects["0"]["spec"]["taints"], Json({{{"key", "theirs"}}}));
  EXPECT_THAT(events, ElementsAre("RdmaPortsFailed", "NodeFaultCleared"));
}

TEST_F(Fleet, ATenantsWordTaintsOnlyWithTheAgentsEvidence) {
  tenant_says(0, Status::fail);
  agent_says(1, Status::warn, kOneDead);
  settle();
  EXPECT_EQ(node(0).fault_reason, "ReportedByPod");
  EXPECT_THAT(node(0).fault_message, Not(HasSubstr("tenant's words")));
  EXPECT_EQ(tainted(), 0);
  tenant_says(1, Status::fail);
  settle();
  EXPECT_TRUE(node(1).is_tainted());
}

TEST_F(Fleet, AClaimIsConfirmedOnlyByTheSameHardwareFault) {
  for (const int node : {0, 1}) agent_says(node, Status::warn, kOneDead);
  tenant_says(0, Status::fail, "mlx5_0:1", "wrong-gid-index");
  tenant_says(1, Status::fail, "mlx5_1:1");
  agent_says(2, Status::warn);  // as for a port that was never cabled
  tenant_says(2, Status::fail);
  for (const auto& [node, cause] : {std::pair{"3", "amdgpu-inbox-driver"}, {"4", "gpu-fault"}}) {
    tracker->on_agent_report(node, {.findings = {{.id = "driver", .status = Status::warn, .confirms = {cause}}}}, now);
    tracker->on_preflight_report({.pod = "p", .kube_namespace = "alpha", .node = node},
                                 {.checks = {{.id = "driver", .status = Status::fail, .confirms = {cause}}}}, now);
  }
  settle();
  for (const int index : {0, 1, 2, 3}) EXPECT_EQ(node(index).fault_reason, "ReportedByPod") << index;
  EXPECT_TRUE(node(4).is_tainted());
  EXPECT_EQ(tainted(), 1);
  settle(3601s);
  EXPECT_EQ(tracker->faulty(), 1);
}

TEST_F(Fleet, ADeadPortKeepsANodeOutAndAStandingWarningDoesNot) {
  for (const int node : {0, 1}) {
    tenant_says(node, Status::fail);
    agent_says(node, Status::warn, kOneDead);
  }
  settle();
  EXPECT_EQ(tainted(), 2);
  agent_says(0, Status::warn);
  settle(2h);
  EXPECT_FALSE(node(0).is_tainted());
  EXPECT_TRUE(node(1).is_tainted());
}

TEST_F(Fleet, ANodeReturnsOnlyWithAPassAndAllThatItHad) {
  advertise(0, "8");
  settle();
  advertise(0, "0");  // as when the driver goes, ten minutes before the agent fails it
  settle();
  settle(10min);
  agent_says(0, Status::fail, {8, 2, 0});
  const std::vector<std::tuple<Status, protocol::Hardware, std::string>> steps = {
      {Status::unknown, kWhole, "now gives unknown"}, {Status::skip, {8, 0, 0}, "0 of the 2 RDMA cards"},
      {Status::warn, kOneDead, "now gives warn"},     {Status::pass, {8, 1, 1}, "1 of the 2 RDMA cards"},
      {Status::pass, {7, 2, 2}, "7 of the 8 GPUs"},   {Status::pass, kWhole, "advertises 0 of the 8"}};
  for (const auto& [status, hardware, words] : steps) {
    agent_says(0, status, hardware);
    settle(2h);
    EXPECT_TRUE(node(0).is_tainted()) << words;
    EXPECT_THAT(node(0).fault_message, HasSubstr(words));
  }
  change(0, {{"status", {{"nodeInfo", {{"bootID", "second"}}}}}});
  advertise(0, "8");
  settle();
  EXPECT_THAT(node(0).fault_message, HasSubstr("since it rebooted"));
  agent_says(0, Status::pass);
  settle();
  EXPECT_EQ(tainted(), 0);
}

TEST_F(Fleet, ADeviceThatVanishesIsAFaultUntilItReturnsOrIsReleased) {
  const auto report_losses = [&] {
    agent_says(0, Status::pass, {8, 1, 1});
    agent_says(1, Status::pass, {7, 2, 2});
  };
  report_losses();
  settle(9min);
  report_losses();
  settle(1min);
  EXPECT_EQ(tracker->faulty(), 0) << "a driver may be loading";
  start_replica();
  for (int hour = 0; hour < 3; ++hour) {
    report_losses();
    settle(1h);
    EXPECT_THAT(node(0).fault_message, HasSubstr("1 of the 2 RDMA cards"));
    EXPECT_EQ(node(1).fault_reason, "HardwareMissing");
    EXPECT_EQ(tainted(), 2);
  }
  annotate(0, "whichrank.dev/request", "release");
  settle();
  annotate(0, "whichrank.dev/request", nullptr);
  agent_says(1, Status::pass);
  for (int hour = 0; hour < 2; ++hour) {
    agent_says(0, Status::pass, {8, 1, 1});
    settle(1h);
    EXPECT_EQ(tracker->faulty(), 0);
    EXPECT_EQ(tainted(), 0);
  }
}

TEST_F(Fleet, DevicesThatAreLentAndGpusThatAreDividedAnewAreNoFault) {
  advertise(2, "56");
  settle();
  advertise(2, "8");
  for (int hour = 0; hour < 3; ++hour) {
    agent_says(0, Status::pass, {.gpus = 8, .may_lend_cards = true});
    agent_says(1, Status::pass, {.rdma_cards = 2, .active_ports = 2, .passed_through_gpus = 8});
    agent_says(2, Status::pass);
    settle(1h);
    EXPECT_EQ(tracker->faulty(), 0);
  }
  EXPECT_EQ(node(2).health.had.advertised_gpus, 8);
}

TEST_F(Fleet, AFaultOfHardwareThatWasRemovedEndsWithARelease) {
  agent_says(1, Status::fail);
  agent_says(1, Status::skip, {.gpus = 8});
  settle();
  EXPECT_TRUE(node(1).is_tainted());
  annotate(1, "whichrank.dev/request", "release");
  settle();
  EXPECT_EQ(tainted(), 0);
}

TEST_F(Fleet, ANodeOfTheGpuOperatorIsCordonedAndAnAdministratorsCordonStays) {
  change(1, {{"spec", {{"unschedulable", true}}}});
  for (const int index : {0, 1}) {
    change(index, {{"metadata", {{"labels", {{"nvidia.com/gpu.deploy.driver", "true"}}}}}});
    agent_says(index, Status::fail);
    settle();
    EXPECT_EQ(node(index).taint_effect, "PreferNoSchedule");
    EXPECT_TRUE(node(index).cordoned);
  }
  change(0, {{"spec", {{"unschedulable", nullptr}}}});  // as NVIDIA's driver manager does after loading a driver
  settle();
  EXPECT_TRUE(node(0).cordoned);
  for (const int index : {0, 1}) agent_says(index, Status::pass);
  settle();
  EXPECT_EQ(tainted(), 0);
  EXPECT_FALSE(node(0).cordoned || node(0).cordoned_by_us);
  EXPECT_TRUE(node(1).cordoned);
}

TEST_F(Fleet, ANodeWhoseGpusComeByDraIsTaintedAndOneWithoutGpusIsNot) {
  change(9, {{"status", {{"capacity", {{"nvidia.com/gpu", "8"}}}}}});
  change(10, {{"metadata", {{"name", "10"}}}});
  agent_says(10, Status::fail, {.rdma_cards = 1});
  agent_says(0, Status::fail);
  settle();
  EXPECT_TRUE(node(0).is_tainted());
  EXPECT_FALSE(node(10).is_tainted());
}

TEST_F(Fleet, NodesThatStayAsTheyAreCostNoWrites) {
  for (int round = 0; round < 5; ++round) {
    for (int i = 0; i < 10; ++i) agent_says(i, Status::pass);
    EXPECT_EQ(settle(30s), 0);
    start_replica();
  }
}

TEST_F(Fleet, ALeaderWhoseWatchIsBehindKeepsWhatAnotherHasStored) {
  const Json before = objects["0"];
  agent_says(0, Status::fail);
  settle();
  start_replica();
  tracker->node_changed(node_object_of(before));
  agent_says(0, Status::skip);
  Writes refused;
  tracker->reconcile(now, refused);
  tracker->node_changed(node(0));
  settle();
  EXPECT_TRUE(node(0).is_tainted());
}

TEST_F(Fleet, ConditionsOfTheFirstReleaseKeepTheirDates) {
  for (int i = 0; i < 6; ++i) {
    annotate(i, jobs::kHealthAnnotation, nullptr);
    objects[std::to_string(i)]["status"]["conditions"].push_back(
        {{"type", "whichrank.dev/NodeFault"},
         {"status", "True"},
         {"reason", "RdmaPortsFailed"},
         {"message", "mlx5_0:1 is DOWN."},
         {"lastTransitionTime", format_time(now.wall - i * 1h)}});
  }
  start_replica();
  for (int i = 0; i < 6; ++i) agent_says(i, Status::fail);
  settle();
  EXPECT_THAT(tracker->demoted("any"), IsEmpty());
  EXPECT_EQ(tainted(), 2);
}

TEST_F(Fleet, TaintsAreCapped) {
  for (int i = 0; i < 4; ++i) agent_says(i, Status::fail);
  settle();
  EXPECT_EQ(tainted(), 2);
  EXPECT_EQ(tracker->faulty(), 4U);
}

TEST_F(Fleet, ACheckThatFailsEverywhereOnlyWarnsUntilItRecovers) {
  for (int i = 0; i < 5; ++i) agent_says(i, Status::fail);
  settle();
  EXPECT_THAT(tracker->demoted("any"), ElementsAre("rdma-ports"));
  EXPECT_EQ(events.at(0), "CheckDemoted");
  EXPECT_EQ(tainted(), 0);
  for (int i = 1; i < 5; ++i) agent_says(i, Status::pass);
  settle();
  EXPECT_THAT(tracker->demoted("any"), IsEmpty());
}

TEST_F(Fleet, FaultsThatBuildUpSlowlyDoNotTripTheBreaker) {
  for (int i = 0; i < 6; ++i) {
    settle(1h);
    start_replica();
    agent_says(i, Status::fail);
    settle();
  }
  EXPECT_THAT(tracker->demoted("any"), IsEmpty());
}

TEST_F(Fleet, ATenantTripsTheBreakerForItselfAlone) {
  for (int i = 0; i < 10; ++i) tenant_says(i, Status::fail);
  settle();
  EXPECT_THAT(tracker->demoted("alpha"), ElementsAre("rdma-ports"));
  EXPECT_THAT(tracker->demoted("beta"), IsEmpty());
}

TEST_F(Fleet, ASilentAgentIsStoredOnceWithItsLastReport) {
  const WallTime last_report = now.wall;
  EXPECT_EQ(settle(6min), 10);
  EXPECT_EQ(settle(6min), 0);
  EXPECT_EQ(node(0).health.silent_since, last_report);
}

TEST_F(Fleet, OnlyNodesWhoseAgentWasHeardLatelyCountAsReporting) {
  tracker->node_changed({.name = "never-heard"});
  EXPECT_EQ(tracker->reporting(), 10);
  now.steady += 6min;
  agent_says(0, Status::fail);
  settle();
  EXPECT_EQ(tracker->reporting(), 1);
  EXPECT_EQ(tracker->without_agent(), 9) << "the one that was never heard has no GPUs";
}

TEST_F(Fleet, ANodeWhoseEvidenceCannotBeStoredIsListedAsOutdated) {
  const auto refuse_writes = [&](Seconds time) {
    now = {now.steady + time, now.wall + time};
    Writes refused;
    tracker->reconcile(now, refused);
  };
  agent_says(3, Status::fail);
  agent_says(4, Status::pass);
  refuse_writes(1s);
  EXPECT_EQ(tracker->outdated(now.steady), "");
  refuse_writes(16s);
  EXPECT_EQ(tracker->outdated(now.steady), "3");
  settle(11s);
  EXPECT_EQ(tracker->outdated(now.steady), "");
}

TEST_F(Fleet, ANewLeaderListsTheAgentsThatItHasNotHeardAsOutdated) {
  start_replica();
  settle();
  for (int i = 2; i < 10; ++i) agent_says(i, Status::pass);
  settle(60s);
  EXPECT_EQ(tracker->outdated(now.steady), "");
  settle(31s);
  EXPECT_EQ(tracker->outdated(now.steady), "0,1");
  agent_says(1, Status::pass);
  EXPECT_EQ(tracker->outdated(now.steady), "0");
}

TEST_F(Fleet, ATaintThatTheBudgetWithholdsIsReported) {
  for (int i = 0; i < 3; ++i) agent_says(i, Status::fail);
  settle();
  EXPECT_THAT(tracker->views().at(2).withheld, HasSubstr("maxTaintedPercent"));
  EXPECT_EQ(tracker->views().at(0).withheld, "");
  EXPECT_EQ(NodeTracker({}, {}).budget(), 1);
}

}  // namespace
}  // namespace whichrank::op
