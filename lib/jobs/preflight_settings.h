#pragma once

#include "lib/base/json.h"
#include "lib/model/pod_facts.h"

namespace whichrank::jobs {

// What only the pod's spec can tell the preflight. `limits` are those of the preflight's own container.
Settings preflight_settings(const Json& pod, const Json& limits);

}  // namespace whichrank::jobs
