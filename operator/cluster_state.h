#pragma once

#include <atomic>
#include <mutex>

#include "operator/change_queue.h"
#include "operator/jobs/pod_intake.h"

namespace whichrank::op {

// All that the operator knows, behind one lock. Nobody does I/O or judges while holding it.
class ClusterState {
 public:
  ClusterState(const Settings& settings, const diagnosis::Catalogue& catalogue, kube::ObjectRef install,
               JobCounters counters)
      : nodes(settings.nodes, std::move(install)),
        jobs(catalogue, settings.jobs, nodes, std::move(counters), settings.writes_per_second),
        intake(settings.kube_namespace, jobs, nodes) {}

  // For watches, whose threads also renew the Lease and so must never wait for `mutex`. Apply it with `mutex` held.
  ChangeQueue changes;
  std::atomic<bool> is_leading = false;  // while there is a LeaderState

  std::mutex mutex;
  NodeTracker nodes;
  JobTracker jobs;
  PodIntake intake;
};

}  // namespace whichrank::op
