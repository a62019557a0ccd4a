#pragma once

#include <map>
#include <set>

#include "lib/base/clock.h"
#include "lib/base/json.h"

// Which Diagnoses count against a node, and against how many jobs. `nodes` and `report` both ask here.
namespace whichrank::cli {

// The nodes that a Diagnosis proves to have been at fault. None for a job's own bug, a guess or a stall that ended.
std::set<std::string> nodes_at_fault(const Json& diagnosis);

struct NodeFailures {
  static constexpr std::size_t kFewestJobsToRepeat = 2;
  static constexpr double kLeastRateToRepeat = 0.05;

  std::size_t diagnoses = 0;
  std::set<std::string> jobs;            // NAMESPACE/NAME
  const Json* last = nullptr;            // the latest of those Diagnoses
  std::optional<std::int64_t> jobs_run;  // in the same days; empty if the operator has counted none

  // The share of its jobs that it failed.
  std::optional<double> rate() const;
  bool repeats() const { return jobs.size() >= kFewestJobsToRepeat && rate() >= kLeastRateToRepeat; }
};

// By node, for those of `nodes` and those that the Diagnoses name. It points into `diagnoses`.
std::map<std::string, NodeFailures> failures_by_node(const Json& diagnoses, const Json& nodes, WallTime now);

// Adds `jobs_run` and `failure_rate`, which are null if they are not known.
void add_rate(const NodeFailures& failures, Json& row);
// "5% of 40", or "?"
std::string rate_text(const NodeFailures& failures);

}  // namespace whichrank::cli
