#pragma once

#include "lib/jobs/pod.h"

namespace whichrank::jobs {

// What keeps the pod from running; empty once it runs or has ended. `pod` must have its times from the same object.
std::optional<Pending> pending_of(const Json& object, const Pod& pod);

}  // namespace whichrank::jobs
