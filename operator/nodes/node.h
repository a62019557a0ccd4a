#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lib/jobs/node_health.h"
#include "operator/nodes/pod_evidence.h"

namespace whichrank::op {

using jobs::CheckScope;
using jobs::KubeletStatus;
using jobs::NodeFault;
using jobs::NodeHealth;

// The little of a node's object that the operator keeps.
struct NodeObject {
  std::string name;
  std::string uid;
  std::string version;
  bool lost = false;
  bool is_said_to_have_gpus = false;  // by its capacity or its labels
  bool has_gpu_operator = false;
  KubeletStatus kubelet;
  std::optional<WallTime> status_at;  // when the kubelet last posted its status
  std::optional<WallTime> ready_changed_at;

  std::string taint_effect;  // of our taint, if it has it
  Json other_taints = Json::array();
  bool cordoned = false;
  bool cordoned_by_us = false;
  std::string fault_reason;  // of our condition, while it is true
  std::string fault_message;

  bool has_health = false;  // if not, `health` has only the fault that the condition shows
  NodeHealth health;

  Json gpus = Json::object();  // as resource limits
  std::optional<jobs::NodeRecord> record;
  std::optional<WallTime> checked_at;
  std::string request;

  bool is_tainted() const { return !taint_effect.empty(); }
};

NodeObject node_object_of(const Json& object);

// `object` and `rebooted_at` are kept on every replica. The rest lasts for one term as leader.
struct Node {
  NodeObject object;
  std::optional<WallTime> rebooted_at;

  NodeHealth health;               // the object's, and what this leader has learnt and not yet seen stored
  std::vector<NodeHealth> queued;  // values that this leader has asked to store, and that a watch may yet bring
  std::optional<LiveReport> report;
  mutable PodEvidenceCache pod_evidence;

  std::string withheld;  // why it has no taint, though it deserves one
  std::string planned;   // what was last queued, and when
  SteadyTime planned_at{};
  std::optional<SteadyTime> unstored_since;  // of evidence that bears on whether it is healthy

  bool is_stored() const { return health == object.health; }
  // False until an agent or a pod has reported on it. Until then its taint and condition are left as they are.
  bool is_known() const { return object.has_health || !is_stored(); }
  bool has_agent() const { return !health.results.empty() && !health.silent_since; }
  // Under DRA a node advertises none.
  bool has_gpus() const { return object.is_said_to_have_gpus || health.had.gpus > 0; }
  std::optional<NodeFault> fault() const { return health.fault(object.kubelet); }
};

}  // namespace whichrank::op
