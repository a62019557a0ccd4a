#pragma once

#include "cli/cluster/coverage.h"
#include "cli/cluster/job_health.h"
#include "lib/jobs/kinds.h"

namespace whichrank::cli {

// One line of `whichrank jobs`.
struct JobRow {
  std::string kube_namespace;
  jobs::JobName name;
  std::string part;  // its first pod, if other jobs have this name, as a LeaderWorkerSet's groups do
  std::string owner;
  std::string queue;
  int pods = 0;     // that have not ended
  double gpus = 0;  // that those hold, or wait for
  bool are_gpus_known = true;
  std::optional<WallTime> ended_at;  // once all of its pods have
  JobHealth health;                  // the worst, of independent pods
  Coverage coverage;

  // What `diagnose` takes to show this health.
  std::string target() const;
};

// Worst first.
std::vector<JobRow> job_rows(const std::map<std::string, GpuPod>& pods, const jobs::DeviceClaims& claims, WallTime now);

// Whether someone should act on it.
bool is_in_trouble(const JobRow& row);

}  // namespace whichrank::cli
