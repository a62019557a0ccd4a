#pragma once

#include "lib/http/metrics.h"
#include "operator/nodes/node_tasks.h"

namespace whichrank::op {

// Takes each faulty node a step along its way back, and checks idle ones. It waits for the API server, so it has a
// thread of its own.
class NodeActions {
 public:
  NodeActions(const kube::Api& api, const Settings& settings, http::Metrics& metrics);

  // `nodes` is empty on a replica that does not lead. At most `budget` idle nodes are checked at once.
  // `leads` is asked before each node, since a slow API server can make one step outlast the Lease.
  Result<> step(const std::vector<NodeView>& nodes, std::size_t budget, const std::function<bool()>& leads);

 private:
  Result<> act(const NodeView& node, std::size_t budget);
  Result<> do_work(const NodeView& node, std::size_t budget, NodeWork& work);
  Result<> check_if_idle(const NodeView& node, std::size_t budget, NodeWork& work);
  kube::Reply store(const NodeObject& node, const std::optional<jobs::NodeRecord>& record);
  kube::Reply patch(const NodeObject& node, Json metadata) const;

  const kube::Api api_;
  const Settings& settings_;
  const NodeTasks tasks_;
  std::map<std::string, SteadyTime> checking_since_;  // of idle nodes
  http::GaugeSet states_;
  prometheus::Counter& returns_;
  prometheus::Counter& time_out_of_service_;
};

}  // namespace whichrank::op
