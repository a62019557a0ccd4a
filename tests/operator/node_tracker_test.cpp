#include "operator/nodes/node_tracker.h"

#include <gmock/gmock.h>

#include <random>

namespace whichrank::op {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

// Ten nodes, of which two may be tainted. Writes come back as a watch would bring them.
class Fleet : public ::testing::Test {
 protected:
  void SetUp() override {
    for (int i = 0; i < 10; ++i) {
      change(i, {{"metadata", {{"name", std::to_string(i)}}}, {"spec", {{"taints", {{{"key", "theirs"}}}}}}});
      agent_says(i, Status::pass);
    }
    settle();
  }

  void change(int node, const Json& patch) {
    Json& object = objects[std::to_string(node)];
    object.merge_patch(patch);
    object["metadata"]["resourceVersion"] = std::to_string(++version);
    tracker->node_changed(node_object_of(object));
  }

  void annotate(int node, const char* key, const Json& value) {
    change(node, {{"metadata", {{"annotations", {{key, value}}}}}});
  }

  void advertise(int node, const char* gpus) {
    change(node, {{"status", {{"allocatable", {{"nvidia.com/gpu", gpus}}}}}});
  }

  void agent_says(int node, Status status, const protocol::Hardware& hardware = kWhole) {
    tracker->on_agent_report(
        std::to_string(node),
        {.findings = {Finding{"rdma-ports", status, "The agent's words."}}, .fabric_url = "url", .hardware = hardware},
        now);
  }

  void tenant_says(int node, Status status, const std::string& port = "mlx5_0:1", const char* cause = "link-fault") {
    const Finding finding{
        .id = "rdma-ports", .status = status, .summary = "The tenant's words on " + port + ".", .confirms = {cause}};
    tracker->on_preflight_report({.pod = "p", .kube_namespace = "alpha", .node = std::to_string(node)},
                                 {.checks = {finding}}, now);
  }

  // Returns the number of writes to nodes.
  int settle(Seconds after = 0s) {
    now = {now.steady + after, now.wall + after};
    int count = 0;
    for (int round = 0; round < 4; ++round) {
      Writes writes;
      tracker->reconcile(now, writes);
      for (const Write& write : writes) {
        if (write.event) events.push_back(write.event->reason);
        if (write.event) continue;
        change(std::stoi(write.key.substr(write.key.find('/') + 1)), write.body);
        ++count;
      }
    }
    return count;
  }

  void start_replica() {
    tracker.emplace(kPolicy, kube::ObjectRef());
    for (const auto& [name, object] : objects) tracker->node_changed(node_object_of(object));
    tracker->follow();
  }

  NodeObject node(int index) { return node_object_of(objects.at(std::to_string(index))); }

  judge::NodeEvidence evidence(const jobs::Pod& pod) {
    const auto found = tracker->evidence_for(pod, {.node = "0"});
    return found ? *found : judge::NodeEvidence();
  }

  int tainted() {
    int count = 0;
    for (int i = 0; i < 10; ++i) count += node(i).is_tainted() ? 1 : 0;
    return count;
  }

  static inline const NodePolicy kPolicy{.taint = true, .taint_share = 0.25, .breaker_share = 0.5};
  static inline const protocol::Hardware kWhole{.gpus = 8, .rdma_cards = 2, .active_ports = 2};
  static inline const protocol::Hardware kOneDead{8, 2, 1, {"mlx5_0:1"}};

  Now now{SteadyTime(100s), WallTime(1.8e9s)};
  std::optional<NodeTracker> tracker{std::in_place, kPolicy, kube::ObjectRef()};
  std::map<std::string, Json> objects;
  std::vector<std::string> events;
  int version = 1;
};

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

TEST_F(Fleet, APodThatWasBlockedWhileNobodyLedStillCounts) {
  for (const int node : {0, 1}) agent_says(node, Status::warn, kOneDead);
  settle();
  start_replica();
  for (const auto& [node, ago] : {std::pair{"0", 10s}, {"1", 600s}}) {
    tracker->pod_changed({.uid = node,
                          .state = {.pod = "p", .kube_namespace = "alpha", .node = node, .ended_at = now.wall - ago},
                          .preflight_exit = 91,
                          .preflight_message = "rdma-ports failed: RDMA port mlx5_0:1 is DOWN.\nNext: look."},
                         now);
  }
  settle();
  EXPECT_TRUE(node(0).is_tainted());
  EXPECT_EQ(node(1).fault_reason, "") << "an earlier leader heard that pod, and its claim has ended";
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

TEST_F(Fleet, APodMayHaveOnlyItsOwnRespondersWitnessEachOther) {
  const jobs::Pod pod{.uid = "p", .state = {.node = "0"}};
  ASSERT_EQ(tracker->give_responders(pod, {"1", "2"}, now.steady).size(), 2);
  EXPECT_TRUE(tracker->may_witness(pod, {"1", "2", "3", "4", "5"}, {"1", "2"})) << "though its job has grown";
  for (int replica = 0; replica < 2; ++replica) {
    EXPECT_TRUE(tracker->may_witness(pod, {"1", "2"}, {"2", "1"}));
    EXPECT_FALSE(tracker->may_witness(pod, {"1", "2"}, {"1", "3"}));
    EXPECT_FALSE(tracker->may_witness(pod, {"1", "2"}, {"1"}));
    start_replica();
  }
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

TEST_F(Fleet, ADeadAgentsFindingsRuleNothingOut) {
  tracker->on_agent_report("0", {.findings = {{.id = "acs", .status = Status::pass, .rules_out = {"acs-enabled"}}}},
                           now);
  const auto findings_after = [&](Seconds silence) {
    now.steady += silence;
    settle();
    return evidence({}).findings.size();
  };
  EXPECT_EQ(findings_after(1min), 1);
  EXPECT_EQ(findings_after(5min), 0);
}

TEST_F(Fleet, AGpusFaultEntersOnlyTheVerdictOfThePodThatHasIt) {
  Finding finding{.id = "gpu-health", .status = Status::fail, .confirms = {"gpu-fault"}};
  finding.details["owners"]["owner"] = 0;
  const protocol::NodeReport report{
      .findings = {finding},
      .kernel_log = {{1s, "NVRM: Xid (PCI:0000:3b:00): 79, GPU has fallen off the bus.", {{"owner", 0}}}}};
  tracker->on_agent_report("0", protocol::node_report_from_json(to_json(report)), now);
  for (const auto& [uid, count] : {std::pair{"owner", 1U}, {"neighbour", 0U}}) {
    EXPECT_EQ(evidence({.uid = uid, .gpus = 1}).findings.size(), count) << uid;
    EXPECT_EQ(evidence({.uid = uid, .gpus = 1}).kernel_log.size(), count) << uid;
  }
}

TEST_F(Fleet, APodsEvidenceIsOneObjectUntilItChanges) {
  const PodState state{.node = "0"};
  EXPECT_EQ(tracker->evidence_for({}, state), nullptr);
  const protocol::NodeReport report{.findings = {{.id = "acs", .status = Status::pass, .rules_out = {"acs-enabled"}}}};
  tracker->on_agent_report("0", report, now);
  const auto first = tracker->evidence_for({}, state);
  ASSERT_NE(first, nullptr);
  settle(30s);
  tracker->on_agent_report("0", report, now);
  EXPECT_EQ(tracker->evidence_for({.uid = "another"}, state), first);
  change(0, {{"status", {{"conditions", {{{"type", "Ready"}, {"status", "Unknown"}}}}}}});
  EXPECT_TRUE(evidence({}).is_lost);
  EXPECT_THAT(evidence({}).findings, IsEmpty()) << "a lost node's agent rules nothing out";
}

TEST_F(Fleet, ARebootConcernsThePodsThatWereThereUnderAnyLeader) {
  const auto kubelet_posts = [&](const char* boot_id, WallTime ready_at) {
    const Json ready = {{"type", "Ready"},
                        {"status", "True"},
                        {"lastHeartbeatTime", format_time(now.wall)},
                        {"lastTransitionTime", format_time(ready_at)}};
    change(0, {{"status", {{"nodeInfo", {{"bootID", boot_id}}}, {"conditions", {ready}}}}});
  };
  kubelet_posts("first", now.wall);
  agent_says(0, Status::pass);
  const jobs::Pod before{.uid = "before", .created = now.wall};
  settle(1min);
  EXPECT_EQ(evidence(before).rebooted_at, std::nullopt);

  const WallTime rebooted_at = now.wall;
  kubelet_posts("second", rebooted_at);
  const jobs::Pod after{.uid = "after", .created = now.wall + 1min};
  settle(5min);
  kubelet_posts("second", rebooted_at);
  const auto expect_reboot = [&](const char* replica) {
    EXPECT_EQ(evidence(before).rebooted_at, rebooted_at) << replica;
    EXPECT_EQ(evidence(after).rebooted_at, std::nullopt) << replica;
  };
  expect_reboot("the leader");
  tracker->follow();
  expect_reboot("a follower");
  start_replica();
  expect_reboot("one that has just started");
}

TEST_F(Fleet, ASilentAgentIsStoredOnceWithItsLastReport) {
  const WallTime last_report = now.wall;
  EXPECT_EQ(settle(6min), 10);
  EXPECT_EQ(settle(6min), 0);
  EXPECT_EQ(node(0).health.silent_since, last_report);
}

TEST_F(Fleet, EachJobIsCountedOnceWithFewWritesUnderAnyLeader) {
  for (unsigned seed = 0; seed < 10; ++seed) {
    std::mt19937 random(seed);
    const WallTime began = now.wall;
    const std::string name = std::to_string(seed);
    std::vector<jobs::Pod> pods;
    std::set<std::string> jobs;
    int counts = 0;
    for (int minute = 0; minute < 60; ++minute) {
      for (unsigned i = minute < 45 ? random() % 3 : 0; i > 0; --i) {
        pods.push_back({.created = now.wall, .job = {.name = std::to_string(random() % 40)}, .state = {.node = name}});
        jobs.insert(pods.back().job.name);
      }
      if (random() % 10 == 0) start_replica();
      for (const jobs::Pod& pod : pods) tracker->pod_changed(pod, now);
      const jobs::JobsRun earlier = node(static_cast<int>(seed)).health.jobs_run;
      settle(1min);
      counts += node(static_cast<int>(seed)).health.jobs_run == earlier ? 0 : 1;
    }
    EXPECT_EQ(node(static_cast<int>(seed)).health.jobs_run.since(began), std::ssize(jobs)) << "seed " << seed;
    EXPECT_LE(counts, 6);
  }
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

TEST_F(Fleet, ATaintThatTheBudgetWithholdsIsReported) {
  for (int i = 0; i < 3; ++i) agent_says(i, Status::fail);
  settle();
  EXPECT_THAT(tracker->views().at(2).withheld, HasSubstr("maxTaintedPercent"));
  EXPECT_EQ(tracker->views().at(0).withheld, "");
  EXPECT_EQ(NodeTracker({}, {}).budget(), 1);
}

TEST_F(Fleet, APodsRdmaTestGoesToItsPeersNodesFirstAndNeverToItsOwn) {
  for (const char* without_port : {"8", "9"}) tracker->on_agent_report(without_port, {}, now);
  std::set<std::string> seconds;
  for (int i = 0; i < 50; ++i) {
    const auto responders =
        tracker->responders({.uid = std::to_string(i), .state = {.node = "0"}}, {"0", "5", "5", "9"});
    ASSERT_EQ(responders.size(), 2);
    EXPECT_EQ(responders[0].node, "5");
    seconds.insert(responders[1].node);
  }
  EXPECT_THAT(seconds, ElementsAre("1", "2", "3", "4", "6", "7"));
}

}  // namespace
}  // namespace whichrank::op
