#include "operator/nodes/node_tracker.h"

#include <gmock/gmock.h>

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
      const std::string name = std::to_string(i);
      objects[name] = {{"metadata", {{"name", name}, {"resourceVersion", "1"}}},
                       {"spec", {{"taints", {{{"key", "theirs"}}}}}}};
      tracker.node_changed(node_object_of(objects[name]));
      agent_says(i, Status::pass);
    }
  }

  void agent_says(int node, Status status, const std::string& words = "The agent's words.") {
    tracker.on_agent_report(std::to_string(node), {.findings = {Finding{"rdma-ports", status, words}}}, now);
  }

  void tenant_says(int node, Status status, const std::string& tenant = "alpha") {
    tracker.on_preflight_report({.pod = "p", .kube_namespace = tenant, .node = std::to_string(node)},
                                {.checks = {{"rdma-ports", status, "The tenant's words."}}}, now);
  }

  void settle() {
    for (int round = 0; round < 4; ++round) {
      Writes writes;
      tracker.reconcile(now, writes);
      for (const Write& write : writes) {
        if (write.event) events.push_back(write.event->reason);
        if (write.event) continue;
        Json& object = objects.at(write.key.substr(write.key.find('/') + 1));
        object.merge_patch(write.body);
        object["metadata"]["resourceVersion"] = std::to_string(++version);
        tracker.node_changed(node_object_of(object));
      }
    }
  }

  NodeObject node(int index) { return node_object_of(objects.at(std::to_string(index))); }

  int tainted() {
    int count = 0;
    for (int i = 0; i < 10; ++i) count += node(i).tainted ? 1 : 0;
    return count;
  }

  Now now{SteadyTime(100s), WallTime(100s)};
  NodeTracker tracker{{.taint = true, .taint_share = 0.25, .breaker_share = 0.5}, {}};
  std::map<std::string, Json> objects;
  std::vector<std::string> events;
  int version = 1;
};

TEST_F(Fleet, AFaultIsMarkedAndClearedLeavingOtherTaints) {
  agent_says(0, Status::fail);
  settle();
  EXPECT_EQ(node(0).fault_reason, "RdmaPortsFailed");
  EXPECT_TRUE(node(0).tainted);
  agent_says(0, Status::pass);
  settle();
  EXPECT_EQ(node(0).fault_reason, "");
  EXPECT_EQ(objects["0"]["spec"]["taints"], Json({{{"key", "theirs"}}}));
  EXPECT_THAT(events, ElementsAre("RdmaPortsFailed", "NodeFaultCleared"));
}

TEST_F(Fleet, ATenantsWordTaintsOnlyWithTheAgentsEvidence) {
  tenant_says(0, Status::fail);
  agent_says(1, Status::warn);
  settle();
  EXPECT_EQ(node(0).fault_reason, "ReportedByPod");
  EXPECT_THAT(node(0).fault_message, Not(HasSubstr("tenant's words")));
  EXPECT_EQ(tainted(), 0);
  tenant_says(1, Status::fail);
  settle();
  EXPECT_TRUE(node(1).tainted);
}

TEST_F(Fleet, AStandingWarningDoesNotKeepANodeTainted) {
  for (const int node : {0, 1}) {
    tenant_says(node, Status::fail);
    agent_says(node, Status::warn, "Ports a and b are down.");
  }
  settle();
  EXPECT_EQ(tainted(), 2);
  agent_says(0, Status::warn, "Port b is down.");
  settle();
  EXPECT_FALSE(node(0).tainted);
  EXPECT_TRUE(node(1).tainted);
  now.steady += 3601s;
  settle();
  EXPECT_EQ(tainted(), 0);
}

TEST_F(Fleet, TaintsAreCapped) {
  for (int i = 0; i < 4; ++i) agent_says(i, Status::fail);
  settle();
  EXPECT_EQ(tainted(), 2);
  EXPECT_EQ(tracker.faulty(), 4U);
}

TEST_F(Fleet, ACheckThatFailsEverywhereOnlyWarnsUntilItRecovers) {
  for (int i = 0; i < 5; ++i) agent_says(i, Status::fail);
  settle();
  EXPECT_THAT(tracker.demoted("any"), ElementsAre("rdma-ports"));
  EXPECT_EQ(events.at(0), "CheckDemoted");
  EXPECT_EQ(tainted(), 0);
  for (int i = 1; i < 5; ++i) agent_says(i, Status::pass);
  settle();
  EXPECT_THAT(tracker.demoted("any"), IsEmpty());
}

TEST_F(Fleet, FaultsThatBuildUpSlowlyDoNotTripTheBreaker) {
  for (int i = 0; i < 6; ++i) {
    now.steady += 3600s;
    agent_says(i, Status::fail);
    settle();
  }
  EXPECT_THAT(tracker.demoted("any"), IsEmpty());
}

TEST_F(Fleet, ATenantTripsTheBreakerForItselfAlone) {
  for (int i = 0; i < 10; ++i) tenant_says(i, Status::fail);
  settle();
  EXPECT_THAT(tracker.demoted("alpha"), ElementsAre("rdma-ports"));
  EXPECT_THAT(tracker.demoted("beta"), IsEmpty());
}

TEST_F(Fleet, ADeadAgentsFindingsRuleNothingOut) {
  tracker.on_agent_report("0", {.findings = {{.id = "acs", .status = Status::pass, .rules_out = {"acs-enabled"}}}},
                          now);
  const auto findings_after = [&](Seconds silence) {
    now.steady += silence;
    settle();
    PodState state{.node = "0"};
    tracker.add_facts({}, state);
    return state.findings.size();
  };
  EXPECT_EQ(findings_after(1min), 1);
  EXPECT_EQ(findings_after(5min), 0);
}

TEST_F(Fleet, OnlyNodesWhoseAgentWasHeardLatelyCountAsReporting) {
  tracker.node_changed({.name = "never-heard"});
  EXPECT_EQ(tracker.reporting(), 10);
  now.steady += 6min;
  agent_says(0, Status::fail);
  settle();
  EXPECT_EQ(tracker.reporting(), 1);
}

TEST_F(Fleet, ATaintThatTheBudgetWithholdsIsReported) {
  for (int i = 0; i < 3; ++i) agent_says(i, Status::fail);
  settle();
  EXPECT_THAT(tracker.views(SteadyTime(), now).at(2).withheld, HasSubstr("maxTaintedPercent"));
  EXPECT_EQ(tracker.views(SteadyTime(), now).at(0).withheld, "");
  EXPECT_EQ(NodeTracker({}, {}).budget(), 1);
}

TEST_F(Fleet, APodsRdmaTestGoesToItsPeersNodesFirstAndNeverToItsOwn) {
  for (int i = 0; i < 8; ++i) tracker.on_agent_report(std::to_string(i), {.fabric_url = "url"}, now);
  std::set<std::string> seconds;
  for (int i = 0; i < 50; ++i) {
    const auto responders =
        tracker.responders({.uid = std::to_string(i), .state = {.node = "0"}}, {"0", "5", "5", "9"});
    ASSERT_EQ(responders.size(), 2);
    EXPECT_EQ(responders[0].node, "5");
    seconds.insert(responders[1].node);
  }
  EXPECT_THAT(seconds, ElementsAre("1", "2", "3", "4", "6", "7"));
}

}  // namespace
}  // namespace whichrank::op
