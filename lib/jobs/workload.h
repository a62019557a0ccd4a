#pragma once

#include <optional>
#include <string_view>

#include "lib/base/json.h"
#include "lib/model/digest.h"

namespace whichrank::jobs {

struct Workload {
  bool is_independent = false;  // each pod has a verdict of its own, as in a sweep; otherwise they share one
  bool may_idle = false;        // a server or a notebook: it waits for requests, and is healthy while it is Ready

  bool operator==(const Workload&) const = default;
};

inline constexpr Workload kGang{};
inline constexpr Workload kIndependent{.is_independent = true};
inline constexpr Workload kService{.is_independent = true, .may_idle = true};
inline constexpr Workload kDistributedService{.may_idle = true};

struct JobRef;

// The value of the annotation whichrank.dev/workload.
std::optional<Workload> parse_workload_kind(std::string_view text);

// Sets the workload of `job`, and what follows from it, by that annotation and the pod's spec.
void read_workload(const Json& pod, JobRef& job);

// Whether a pod's output shows ranks that must be in other pods. A spec cannot show what a start script does.
bool shows_ranks_in_other_pods(const Digest& digest, double pod_gpus);

}  // namespace whichrank::jobs
