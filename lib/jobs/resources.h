#pragma once

#include <optional>
#include <string_view>

#include "lib/base/json.h"

namespace whichrank::jobs {

// "500m", "64Mi", "1e3" or a number.
std::optional<double> parse_quantity(const Json& quantity);

// How many GPUs a container asks for. A DRA claim counts as one, since the pod does not say what it is for.
double gpus_of(const Json& container);

// In the two below, `limit_ranges` is the list of the namespace's LimitRange items.

// All the devices of the pod's containers, with `main`'s processors and memory. An init container's request overlaps
// theirs, so this adds nothing to the pod's, and the kubelet hands the same devices on.
Json preflight_resources(const Json& pod, const Json& main, const Json& limit_ranges);

// `wanted` ({"cpu": ..., "memory": ...}) wherever `main` has a request or a limit. That satisfies any quota that
// `main` satisfies, and keeps the pod's quality-of-service class.
Json sidecar_resources(const Json& pod, const Json& main, const Json& wanted, const Json& limit_ranges);

}  // namespace whichrank::jobs
