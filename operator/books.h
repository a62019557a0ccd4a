#pragma once

#include <mutex>

#include "lib/model/clock.h"
#include "operator/job_book.h"

namespace whichrank::op {

// All that the operator knows, behind one lock. Nobody does I/O while holding it.
struct Books {
  Books(const Settings& settings, const diagnosis::Catalogue& catalogue, kube::ObjectRef install, Tallies tallies)
      : nodes(settings.nodes, std::move(install)), jobs(catalogue, settings.jobs, nodes, std::move(tallies)) {}

  std::mutex mutex;
  NodeBook nodes;
  JobBook jobs;
};

inline Now now() { return {steady_seconds(), wall_seconds()}; }

}  // namespace whichrank::op
