#pragma once

#include <optional>
#include <string_view>

#include "lib/base/json.h"
#include "lib/model/digest.h"

namespace whichrank::jobs {

enum class WorkloadKind {
  gang,         // its pods fail together, and share a verdict
  independent,  // a sweep or a work queue: each pod has a verdict of its own
  service,      // a server or a notebook: independent, and healthy while it is Ready
};

// The value of the annotation whichrank.dev/workload.
std::optional<WorkloadKind> parse_workload_kind(std::string_view text);

// For a pod without that annotation. `job_kind` and `api_version` are its JobRef's.
WorkloadKind infer_workload_kind(const Json& pod, std::string_view job_kind, std::string_view api_version);

// Whether a pod's output shows ranks that must be in other pods. A spec cannot show what a start script does.
bool shows_ranks_in_other_pods(const Digest& digest, double pod_gpus);

}  // namespace whichrank::jobs
