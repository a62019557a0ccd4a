#pragma once

#include <string>

#include "lib/base/json.h"

// Questions about the objects that `nodes` and `doctor` read.
namespace whichrank::cli {

std::string name_of(const Json& object);

// Null if the object has no condition of that type.
const Json& condition_of(const Json& object, std::string_view type);

bool is_ready(const Json& object);

// Our sidecar in the pod's spec; null if it has none.
const Json& sidecar_of(const Json& pod);

// "container NAME ...: why" for one that cannot start or has failed; empty if there is none.
std::string container_trouble(const Json& pod);

// Whole GPUs and slices of them, as the node advertises them.
std::int64_t gpus_on(const Json& node);
// Those of them that the scheduler may hand out.
std::int64_t allocatable_gpus_on(const Json& node);

}  // namespace whichrank::cli
