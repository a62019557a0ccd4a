#pragma once

#include "lib/kube/api.h"
#include "operator/nodes/repair_states.h"
#include "operator/publish/writer.h"

namespace whichrank::op {

// Drains, repairs and checks a node. Each call looks at the cluster and does what is missing, so it may be repeated by
// any leader.
class NodeTasks {
 public:
  // `api` is only read.
  NodeTasks(const kube::Api& api, Writer& writer, const Settings& settings)
      : api_(api), writer_(writer), settings_(settings) {}

  // Asks to evict each pod that `kubectl drain` would.
  Result<> drain(const NodeObject& node, NodeWork& work) const;

  Result<TaskState> repair(const NodeView& node) const;
  Result<> end_repair(const NodeObject& node) const;

  // Starts the check pod if there is none and `may_start`.
  Result<> check(const NodeObject& node, bool may_start, NodeWork& work) const;
  Result<> end_check(const NodeObject& node) const;

 private:
  kube::Reply write(Write::Verb verb, const std::string& path, Json body = {}) const;
  Result<TaskState> repair_by_job(const NodeObject& node) const;
  Result<TaskState> repair_by_template(const NodeView& node) const;
  Result<> read_check(const Json& pod, const NodeObject& node, NodeWork& work) const;
  std::string task_name(const char* task, const NodeObject& node) const;
  std::string remediation_path(const std::string& name, bool of_template) const;

  const kube::Api& api_;
  Writer& writer_;
  const Settings& settings_;
};

// Removes all that whichrank has put on nodes, and its check pods and repair Jobs.
Result<> clean_up(const kube::Api& api, const std::string& own_namespace);

}  // namespace whichrank::op
