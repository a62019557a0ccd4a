#pragma once

#include <mutex>

#include "lib/base/clock.h"
#include "operator/jobs/job_tracker.h"

namespace whichrank::op {

// All that the operator knows, behind one lock. Nobody does I/O while holding it.
struct ClusterState {
  ClusterState(const Settings& settings, const diagnosis::Catalogue& catalogue, kube::ObjectRef install,
               JobCounters counters)
      : nodes(settings.nodes, std::move(install)), jobs(catalogue, settings.jobs, nodes, std::move(counters)) {}

  std::mutex mutex;
  NodeTracker nodes;
  JobTracker jobs;
};

inline Now now() { return both_clocks(); }

}  // namespace whichrank::op
