#include "operator/nodes/way_back.h"

#include <gmock/gmock.h>

#include "operator/admission/steering.h"

namespace whichrank::op {
namespace {

using jobs::NodeState;
using ::testing::HasSubstr;

class WayBack : public ::testing::Test {
 protected:
  // Steps every 10 s, each time through the Node's annotation, as a new leader would. Returns the states passed.
  std::string run(Seconds time, const NodeWork& work = {}) {
    std::string states;
    for (const WallTime end = now + time; now < end; now += 10s) {
      node.heard_at = now;
      const jobs::NodeRecord record = next_record(node, work, policy, now);
      if (record.state != state()) states += std::string(to_string(record.state)) + " ";
      node.object.record =
          jobs::record_on({{"metadata", {{"annotations", {{"whichrank.dev/record", dump_json(to_json(record))}}}}}});
      node.object.tainted =
          record.holds_node() || (node.fault && node.fault->confirmed && record.state != NodeState::released);
      node.object.request.clear();
    }
    return states;
  }

  NodeState state() const { return node.object.record.value_or(jobs::NodeRecord()).state; }
  void fail() {
    node.fault = NodeFault{"rdma-ports", "RdmaPortsFailed", "A port is down.", true};
    node.agent_fails = true;
  }
  void heal() {
    node.fault.reset();
    node.agent_fails = false;
  }

  WallTime now{std::chrono::days(20'000)};
  NodePolicy policy{.taint = true, .drain = true, .repair_job = {{"template", 1}}};
  NodeView node{.is_fleet_known = true};
  const NodeWork all_goes_well{true, TaskState::succeeded, TaskState::succeeded};
};

TEST_F(WayBack, ANodeReturnsOnlyOnceItsAgentPassesIt) {
  fail();
  EXPECT_EQ(run(100s, all_goes_well), "suspect quarantined ");
  EXPECT_EQ(run(5min, all_goes_well), "draining drained in-repair retesting ");
  heal();
  EXPECT_EQ(run(5min, all_goes_well), "in-service ");
}

TEST_F(WayBack, RepairsThatFailOrDoNotLastEndWithAPerson) {
  fail();
  EXPECT_EQ(run(9h, {true, TaskState::failed}),
            "suspect quarantined draining drained in-repair drained in-repair needs-person ");
  heal();
  EXPECT_EQ(run(1h), "");
  node.object.request = "release";
  EXPECT_EQ(run(1min), "released in-service ");
  for (int repair = 0; repair < 2; ++repair) {
    fail();
    run(5min, all_goes_well);
    heal();
    EXPECT_EQ(run(1h, all_goes_well), "in-service ");
  }
  fail();
  EXPECT_EQ(run(1h, all_goes_well), "suspect quarantined needs-person ");
}

TEST_F(WayBack, ATenantsWordAFleetThatFailsAndANewLeaderDrainNothing) {
  fail();
  node.agent_fails = false;
  EXPECT_EQ(run(1h, all_goes_well), "suspect quarantined ");
  node.agent_fails = true;
  node.withheld = "Too many fail.";
  EXPECT_EQ(run(1h, all_goes_well), "");
  EXPECT_EQ(node.object.record.value_or(jobs::NodeRecord()).note, "Too many fail.");
  node.withheld.clear();
  node.is_fleet_known = false;
  EXPECT_EQ(run(1h, all_goes_well), "");
  node.is_fleet_known = true;
  EXPECT_EQ(run(1h), "draining needs-person ") << "a disruption budget never lets the pods go";
}

TEST_F(WayBack, EachStepIsOptIn) {
  policy.repair_job = nullptr;
  policy.drain = false;
  fail();
  EXPECT_EQ(run(1h, all_goes_well), "suspect quarantined ");
  policy.drain = true;
  EXPECT_EQ(run(9h, all_goes_well), "draining drained ");
  node.object.request = "acknowledge";
  heal();
  EXPECT_EQ(run(9h, all_goes_well), "acknowledged ");
  EXPECT_TRUE(node.object.tainted);
}

TEST_F(WayBack, AFaultThatOnlyAnIdleCheckSeesIsRepairedToo) {
  EXPECT_EQ(run(10s, {.check = TaskState::failed}), "suspect ");
  EXPECT_EQ(run(5min, all_goes_well), "quarantined draining drained in-repair retesting in-service ");
}

TEST(Steering, PrefersAnyOtherNodeForAnHourAndOnlyForThatJob) {
  const Json pod = *parse_json(R"({"metadata": {"labels": {"batch.kubernetes.io/job-name": "llm"},
    "ownerReferences": [{"apiVersion": "batch/v1", "kind": "Job", "name": "llm", "uid": "u", "controller": true}]},
    "spec": {"affinity": {"podAffinity": {}}}})");
  const WallTime now(1000h);
  Steering steering;
  jobs::Pod blocked{
      .job = jobs::job_ref_of(pod), .state = {.kube_namespace = "research", .node = "gpu-7"}, .preflight_exit = 92};
  steering.pod_changed(blocked, now);
  EXPECT_TRUE(steering.patch_for(pod, "research", now).empty()) << "the job's own fault";
  blocked.preflight_exit = 91;
  steering.pod_changed(blocked, now);
  const std::string affinity = dump_json(pod.patch(steering.patch_for(pod, "research", now))["spec"]["affinity"]);
  EXPECT_THAT(affinity, HasSubstr(R"("operator":"NotIn","values":["gpu-7"])"));
  EXPECT_THAT(affinity, ::testing::AllOf(HasSubstr("podAffinity"), ::testing::Not(HasSubstr("required"))));
  EXPECT_TRUE(steering.patch_for(pod, "other", now).empty());
  EXPECT_TRUE(steering.patch_for(pod, "research", now + 2h).empty());
}

}  // namespace
}  // namespace whichrank::op
