// What a node means for the pods on it: their evidence, their responders, and the count of their jobs.

#include <random>

#include "tests/operator/fleet.h"

namespace whichrank::op {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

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
