#pragma once

#include "lib/base/json.h"
#include "lib/jobs/namespace_limits.h"

namespace whichrank::jobs {

// Whether the sidecar may add to a pod's requests. It has to in a Guaranteed pod, and under a LimitRange's minimum.
enum class AddRequests { never, where_safe, always };

struct SidecarSize {
  Json wanted = {{"cpu", "200m"}, {"memory", "128Mi"}};
  AddRequests add_requests = AddRequests::where_safe;
};

// With less than this the sidecar's container could be OOM-killed.
inline constexpr double kLeastSidecarMemory = 32 << 20;

// Resources with which the sidecar changes neither the pod's admission, nor its QoS class, nor its devices. They are
// zero wherever they can be. The error says why there are none.
Result<Json> sidecar_resources(const Json& pod, const Json& main, const SidecarSize& size,
                               const NamespaceLimits& limits);

}  // namespace whichrank::jobs
