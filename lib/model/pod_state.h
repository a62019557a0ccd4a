#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lib/base/clock.h"
#include "lib/model/finding.h"

namespace whichrank {

enum class PodOutcome {
  starting,
  running,
  succeeded,
  failed,
  oom_killed,
  evicted,
  preempted,
  deleted,
  unschedulable,
  node_lost,
  blocked,  // by the preflight
};

// What the cluster knows of a pod, apart from its output.
struct PodState {
  std::string pod;
  std::string kube_namespace;
  std::string node;
  std::string address;       // the pod's IP, which its peers' errors quote
  std::optional<int> index;  // its place in the job: torchrun's node rank, not a process rank
  PodOutcome outcome = PodOutcome::running;
  std::optional<int> exit_code;
  std::string message;  // the cluster's words for the outcome
  std::optional<WallTime> ended_at;
  bool never_ran = false;             // the runtime could not start its command, and `message` has the kubelet's words
  bool is_local = false;              // no pod, but a command under `whichrank run`, which kubectl cannot reach
  std::optional<WallTime> called_at;  // its ranks' last NCCL call, by the clock that stamps its log
  std::vector<Finding> findings;      // its preflight's, then the agent's for its node as it is now
  std::vector<std::string> kernel_log;  // its node's Xid and OOM lines since the pod started
};

}  // namespace whichrank
