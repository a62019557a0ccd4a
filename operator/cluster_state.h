#pragma once

#include <mutex>

#include "operator/jobs/job_tracker.h"

namespace whichrank::op {

// All that the operator knows, behind one lock. Nobody does I/O or judges digests while holding it.
class ClusterState {
 public:
  ClusterState(const Settings& settings, const diagnosis::Catalogue& catalogue, kube::ObjectRef install,
               JobCounters counters);

  // For watches, whose threads also renew the Lease and so must never wait for `mutex`.
  void enqueue(std::function<void()> change);
  // With `mutex` held.
  void apply_queued();

  std::mutex mutex;
  NodeTracker nodes;
  JobTracker jobs;

 private:
  std::mutex queue_mutex_;
  std::vector<std::function<void()>> queue_;
};

}  // namespace whichrank::op
