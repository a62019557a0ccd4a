#pragma once

#include <optional>
#include <string>

#include "lib/base/json.h"
#include "lib/jobs/namespace_limits.h"

namespace whichrank::jobs {

// "500m", "64Mi", "1e3" or a number.
std::optional<double> parse_quantity(const Json& quantity);

// Whether a device plugin hands it out, as it does nvidia.com/gpu.
bool is_device(const std::string& resource);

// Whether a resource's name is that of a GPU, or of a part of one.
bool is_gpu(const std::string& resource);

// How many GPUs a container asks for. A DRA claim counts as one, since the pod does not say what it is for.
double gpus_of(const Json& container);

// Whether a device plugin hands it any GPU.
bool has_gpu_limit(const Json& container);

// Whether HAMi divides the pod's GPUs. Its device plugin would give an init container the job's share, and then fail
// the job's container, or count both.
bool uses_hami(const Json& pod);

// The resources of `main`, and the claims of all containers. An init container's request overlaps theirs, so this adds
// nothing to the pod's, and the kubelet hands the same devices on. Adding the other containers' devices could get the
// pod refused, by a Topology Manager or by a policy on each container. Under HAMi it has no device.
// The error says why there are no such resources.
Result<Json> preflight_resources(const Json& pod, const Json& main, const NamespaceLimits& limits);

// `resources` without the devices of `main`, also those that a LimitRange would fill in.
Result<Json> without_devices(Json resources, const Json& main, const NamespaceLimits& limits);

}  // namespace whichrank::jobs
