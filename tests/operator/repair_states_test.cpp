#include "operator/nodes/repair_states.h"

#include <gmock/gmock.h>

#include "operator/admission/steering.h"

namespace whichrank::op {
namespace {

using jobs::NodeState;
using ::testing::HasSubstr;

class RepairStates : public ::testing::Test {
 protected:
  // Steps every 10 s, each time through the Node's annotation, as a new leader would. Returns the states passed.
  std::string run(Seconds time, const NodeWork& work = {}) {
    std::string states;
    for (const WallTime end = now + time; now < end; now += 10s) {
      node.object.health.heard_at = now;
      const jobs::NodeRecord record = next_record(node, work, policy, now);
      if (record.state != state()) states += std::string(to_string(record.state)) + " ";
      node.object.record =
          jobs::record_on({{"metadata", {{"annotations", {{"whichrank.dev/record", dump_json(to_json(record))}}}}}});
      const bool is_tainted =
          record.holds_node() || (node.fault && node.fault->confirmed && record.state != NodeState::released);
      node.object.taint_effect = is_tainted ? "NoSchedule" : "";
      node.object.request.clear();
    }
    return states;
  }

  NodeState state() const { return node.object.record.value_or(jobs::NodeRecord()).state; }
  void fail() {
    node.fault = NodeFault{"rdma-ports", "RdmaPortsFailed", "A port is down.", true};
    node.object.health.faults["rdma-ports"] = {};
    agent_says(Status::fail);
  }
  void agent_says(Status status) { node.object.health.results["rdma-ports"].status = status; }
  void heal() {
    node.fault.reset();
    node.object.health.faults.clear();
    agent_says(Status::pass);
  }

  WallTime now{std::chrono::days(20'000)};
  NodePolicy policy{.taint = true, .drain = true, .repair_job = {{"template", 1}}};
  NodeView node{.is_known = true, .is_stored = true};
  const NodeWork all_goes_well{.is_drained = true, .repair = TaskState::succeeded, .check = TaskState::succeeded};
};

TEST_F(RepairStates, ANodeReturnsOnlyOnceItsAgentPassesIt) {
  fail();
  EXPECT_EQ(run(100s, all_goes_well), "suspect quarantined ");
  EXPECT_EQ(run(5min, all_goes_well), "draining drained in-repair retesting ");
  heal();
  EXPECT_EQ(run(5min, all_goes_well), "in-service ");
}

TEST_F(RepairStates, RepairsThatFailOrDoNotLastEndWithAPerson) {
  fail();
  EXPECT_EQ(run(9h, {.is_drained = true, .repair = TaskState::failed}),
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

TEST_F(RepairStates, ATenantsWordAFleetThatFailsAndUnstoredEvidenceDrainNothing) {
  fail();
  agent_says(Status::warn);
  EXPECT_EQ(run(1h, all_goes_well), "suspect quarantined ");
  agent_says(Status::fail);
  node.withheld = "Too many fail.";
  EXPECT_EQ(run(1h, all_goes_well), "");
  EXPECT_EQ(node.object.record.value_or(jobs::NodeRecord()).note, "Too many fail.");
  node.withheld.clear();
  node.is_stored = false;
  EXPECT_EQ(run(1h, all_goes_well), "");
  node.is_stored = true;
  EXPECT_EQ(run(1h), "draining needs-person ") << "a disruption budget never lets the pods go";
}

TEST_F(RepairStates, EachStepIsOptIn) {
  policy.repair_job = nullptr;
  policy.drain = false;
  fail();
  EXPECT_EQ(run(1h, all_goes_well), "suspect quarantined ");
  policy.drain = true;
  EXPECT_EQ(run(9h, all_goes_well), "draining drained ");
  node.object.request = "acknowledge";
  heal();
  EXPECT_EQ(run(9h, all_goes_well), "acknowledged ");
  EXPECT_TRUE(node.object.is_tainted());
}

TEST_F(RepairStates, AFaultThatOnlyAnIdleCheckSeesIsRepairedToo) {
  EXPECT_EQ(run(10s, {.check = TaskState::failed}), "suspect ");
  EXPECT_EQ(run(5min, all_goes_well), "quarantined draining drained in-repair retesting in-service ");
}

TEST_F(RepairStates, TheRetestWaitsForTheGpusAndMustHaveTestedThem) {
  node.object.health.had.advertised_gpus = 8;
  fail();
  run(5min, all_goes_well);
  heal();
  EXPECT_EQ(run(5min, all_goes_well), "");
  EXPECT_FALSE(passes_again(node));
  node.object.kubelet.advertised_gpus = 8;
  EXPECT_TRUE(passes_again(node));
  EXPECT_EQ(run(1min, {.check = TaskState::unproven}), "needs-person ");
}

TEST_F(RepairStates, ANodeIsNotRepairedUnderPodsThatTheDrainSpares) {
  const NodeWork spared{.spared_pods = "research/notebook"};
  fail();
  EXPECT_EQ(run(10min, spared), "suspect quarantined draining ");
  heal();
  EXPECT_EQ(run(1min, spared), "in-service ");
  fail();
  EXPECT_EQ(run(9h, spared), "suspect quarantined draining needs-person ");
  EXPECT_THAT(node.object.record.value_or(jobs::NodeRecord()).note, HasSubstr("research/notebook"));
}

TEST_F(RepairStates, AFaultThatClearsDuringADrainIsNotRepaired) {
  for (const bool is_drained : {false, true}) {
    fail();
    EXPECT_EQ(run(10min), "suspect quarantined draining ");
    heal();
    EXPECT_EQ(run(1min, {.is_drained = is_drained, .check = TaskState::succeeded}),
              is_drained ? "retesting in-service " : "in-service ");
  }
}

TEST_F(RepairStates, AReleaseAcceptsNoLaterFault) {
  policy.drain = false;
  fail();
  run(1min);
  node.object.request = "release";
  EXPECT_EQ(run(9h), "released ");
  node.object.health.faults["gpu-health"] = {.message = "A GPU fell off the bus.", .since = now, .by_agent = true};
  EXPECT_EQ(run(1min), "suspect quarantined ");
  EXPECT_EQ(node.object.record.value_or(jobs::NodeRecord()).check, "gpu-health");
}

TEST(NodeRecord, OneOfTheFirstReleaseOpens) {
  const std::string stored = R"({"began":"2026-12-01T10:00:00Z","by_check_pod":true,"check":"preflight",
    "note":"Repair 1 of at most 2.","repairs":1,"since":"2026-12-01T10:05:00Z","state":"in-repair"})";
  const auto record = jobs::record_on({{"metadata", {{"annotations", {{"whichrank.dev/record", stored}}}}}});
  Json again = to_json(record.value_or(jobs::NodeRecord()));
  again.erase("failed_checks");
  EXPECT_EQ(again, *parse_json(stored));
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
