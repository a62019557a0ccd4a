#pragma once

#include <future>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>

#include "agent/gpu_owners.h"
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

  // These are for one thread.
  std::vector<Finding> judge(const NodeFacts& node, SteadyTime now);
  protocol::NodeReport report(const NodeFacts& node, const std::vector<Finding>& findings);
  // Spends `time` noting which pods use which GPUs. Returns false, at once, if a stop is asked for.
  bool watch_gpu_users(Seconds time, const std::stop_token& stop);

 private:
  void observe_gpu_users();

  const std::string root_;
  const Seconds driver_grace_;
  std::mutex mutex_;
  NodeFacts facts_;
  std::optional<SteadyTime> read_at_;
  std::optional<SteadyTime> driver_missing_since_;
  std::map<std::string, std::string> gpu_of_file_;
  std::future<std::map<std::string, std::string>> next_gpu_files_;
  Seconds observing_took_{};
  GpuOwners gpu_owners_;
};

// The node's part of a report, with the owners of its GPUs' faults.
protocol::NodeReport node_report(const NodeFacts& node, const std::vector<Finding>& findings, GpuOwners& owners);

}  // namespace whichrank::agent
