#pragma once

#include <optional>
#include <string>

#include "lib/base/clock.h"
#include "lib/base/json.h"
#include "lib/jobs/workload.h"

namespace whichrank::jobs {

// The job that a pod belongs to, and its place there.
struct JobRef {
  std::string api_version;  // empty if the job is only a label
  std::string kind;
  std::string name;
  std::string uid;       // empty if this pod does not know it
  std::string key;       // equal for all pods of one job, in one namespace
  std::string selector;  // a label selector that finds them, and perhaps more; empty for a lone pod
  std::string attempt;   // empty unless the job's controller counts attempts
  std::string slot;      // a pod that replaces this one has the same; empty if pods are interchangeable
  std::optional<int> index;
  bool launches = false;  // it may hold the ranks' output while it uses no GPU
  Workload workload = kGang;
  bool workload_declared = false;   // its annotation says whether the pods are independent, so no evidence changes that
  bool needs_all_pods = false;      // the spec shows that no pod can work without the others
  bool is_rolled = false;           // deleting one of its pods is routine: a rollout, a scale-down or a drain
  std::string slot_attempt;         // empty unless the controller also counts the attempts of a part of the job
  std::string creator;              // "Kind/name" of what creates its peers; a final '-' stands for any number there
  std::string owner;                // the person or account whose job it is; empty if nothing says
  std::string queue;                // of its scheduler; empty if it has none
  std::optional<WallTime> left_at;  // when the last of the pod's containers ended, once all have
};

JobRef job_ref_of(const Json& pod);

// The literal value that the first container to set `name` gives it.
std::string literal_setting(const Json& pod, std::string_view name);

}  // namespace whichrank::jobs
