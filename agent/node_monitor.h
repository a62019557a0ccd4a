#pragma once

#include <mutex>
#include <optional>
#include <string>

#include "lib/base/clock.h"
#include "lib/model/finding.h"
#include "lib/model/node_facts.h"
#include "lib/protocol/node.h"

namespace whichrank::agent {

// Reads the node's facts, no more often than once a second however many pods ask.
class NodeMonitor {
 public:
  NodeMonitor(std::string root, Seconds driver_grace) : root_(std::move(root)), driver_grace_(driver_grace) {}

  NodeFacts facts();

  // For one thread.
  std::vector<Finding> judge(const NodeFacts& node, SteadyTime now);

 private:
  const std::string root_;
  const Seconds driver_grace_;
  std::mutex mutex_;
  NodeFacts facts_;
  std::optional<SteadyTime> read_at_;
  std::optional<SteadyTime> driver_missing_since_;
};

protocol::NodeReport node_report(const NodeFacts& node, const std::vector<Finding>& findings);

}  // namespace whichrank::agent
