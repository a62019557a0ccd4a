#pragma once

#include <gmock/gmock.h>

#include "operator/nodes/node_tracker.h"

namespace whichrank::op {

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

}  // namespace whichrank::op
