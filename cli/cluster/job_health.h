#pragma once

#include "cli/cluster/gpu_pods.h"

namespace whichrank::cli {

// How a job, or one of its independent pods, is doing.
struct JobHealth {
  std::string state = "unknown";
  std::string reason;          // of the verdict that stands
  std::string missing;         // why it is unknown or pending
  bool is_only_quiet = false;  // it is unknown although its pods are heard, which is no fault of the installation
  std::optional<WallTime> last_progress;
  std::optional<Seconds> step_time;
  std::string pod;  // the independent pod that this is of, if the job has others
};

using JobPods = std::vector<const GpuPod*>;  // oldest first

bool has_pod_ended(const GpuPod* pod);

// The worst, of independent pods.
JobHealth health_of_live_pods(const JobPods& pods, WallTime now);
JobHealth health_of_ended_pods(const JobPods& pods);

// The worse comes first.
std::pair<std::ptrdiff_t, std::ptrdiff_t> badness_order(const JobHealth& health);

// Worse than a pause.
bool is_trouble(const JobHealth& health);

}  // namespace whichrank::cli
