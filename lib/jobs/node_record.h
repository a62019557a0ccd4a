#pragma once

#include <optional>
#include <string>

#include "lib/base/clock.h"
#include "lib/base/json.h"

namespace whichrank::jobs {

enum class NodeState {
  in_service,
  suspect,
  quarantined,
  draining,
  drained,
  in_repair,
  retesting,
  needs_person,
  acknowledged,
  released
};

// "in-repair"
std::string_view to_string(NodeState state);

// A node's last fault, and how far it is on its way back. It is kept on the Node, so any leader can go on from it.
struct NodeRecord {
  NodeState state = NodeState::in_service;
  std::string check;
  std::string note;  // why it is in this state, or is getting no further
  WallTime began;    // when the fault was first seen
  WallTime since;    // in this state
  int repairs = 0;
  bool by_check_pod = false;  // the agent cannot see this fault

  bool operator==(const NodeRecord&) const = default;

  // It stays tainted, even if its agent passes it.
  bool holds_node() const;
};

// Empty if it has none.
std::optional<NodeRecord> record_on(const Json& node);
Json to_json(const NodeRecord& record);

// The GPUs that a pod must ask for to have the whole node, as resource limits.
Json all_gpus_of(const Json& node);

// The pod that runs the preflight on a node, from the chart's PodTemplate. It waits while a job has any of the GPUs.
Json check_pod(const Json& pod_template, const std::string& node, const Json& gpus,
               const std::vector<std::string>& arguments);

}  // namespace whichrank::jobs
