#pragma once

#include <mutex>
#include <optional>
#include <string>

#include "lib/base/json.h"
#include "lib/model/finding.h"
#include "lib/model/node_facts.h"

namespace whichrank::agent {

// Reads the node's facts, no more often than once a second however many pods ask.
class NodeMonitor {
 public:
  NodeMonitor(std::string root, double driver_grace) : root_(std::move(root)), driver_grace_(driver_grace) {}

  NodeFacts facts();

  // For one thread.
  std::vector<Finding> judge(const NodeFacts& node, double now);

 private:
  const std::string root_;
  const double driver_grace_;
  std::mutex mutex_;
  NodeFacts facts_;
  std::optional<double> read_at_;
  std::optional<double> driver_missing_since_;
};

// What the operator hears: the findings, and the kernel's lines.
Json node_report(const NodeFacts& node, const std::vector<Finding>& findings);

}  // namespace whichrank::agent
