#pragma once

#include "lib/http/metrics.h"
#include "operator/nodes/node_tasks.h"

namespace whichrank::op {

// These outlive a term as leader.
struct NodeActionMetrics {
  explicit NodeActionMetrics(http::Metrics& metrics);

  http::GaugeSet states;
  prometheus::Counter& returns;
  prometheus::Counter& time_out_of_service;
};

// Takes each faulty node a step along its way back, and checks idle ones. It waits for the API server, so it has a
// thread of its own.
class NodeActions {
 public:
  // `api` is only read.
  NodeActions(const kube::Api& api, Writer& writer, const Settings& settings, NodeActionMetrics& metrics)
      : api_(api), writer_(writer), settings_(settings), tasks_(api_, writer, settings), metrics_(metrics) {}
  ~NodeActions() { metrics_.states.drop_others(); }

  // At most `budget` idle nodes are checked at once.
  Result<> step(const std::vector<NodeView>& nodes, std::size_t budget);

 private:
  Result<> act(const NodeView& node, std::size_t budget);
  Result<> do_work(const NodeView& node, std::size_t budget, NodeWork& work);
  Result<> check_if_idle(const NodeView& node, std::size_t budget, NodeWork& work);
  Result<> remove_leftovers();
  kube::Reply store(const NodeObject& node, const std::optional<jobs::NodeRecord>& record);
  kube::Reply patch(const NodeObject& node, Json metadata) const;

  const kube::Api api_;
  Writer& writer_;
  const Settings& settings_;
  const NodeTasks tasks_;
  std::map<std::string, SteadyTime> checking_since_;  // of idle nodes
  // By name, each node as it was while it had a remediation or a check pod that is still to be removed.
  std::map<std::string, NodeObject> ended_repairs_;
  std::map<std::string, NodeObject> ended_checks_;
  NodeActionMetrics& metrics_;
};

}  // namespace whichrank::op
