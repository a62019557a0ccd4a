#pragma once

#include <mutex>

#include "lib/model/clock.h"
#include "operator/job_book.h"

namespace whichrank::op {

// All that the operator knows, behind one lock. Nobody does I/O while holding it.
struct Books {
  Books(const Settings& settings, const diagnosis::Catalogue& catalogue, kube::ObjectRef install,
        std::function<void(const Verdict&)> count_verdict)
      : nodes(settings.nodes, std::move(install)),
        jobs(catalogue, settings.diagnosis_seconds, nodes, std::move(count_verdict)) {}

  std::mutex mutex;
  NodeBook nodes;
  JobBook jobs;
};

inline Now now() { return {steady_seconds(), wall_seconds()}; }

}  // namespace whichrank::op
