#pragma once

#include "lib/jobs/pod.h"

namespace whichrank::jobs {

// Sets `state`, `state_since_restart` and `drained`. The rest of `pod` must have been read from the same object.
void read_outcome(const Json& object, Pod& pod);

}  // namespace whichrank::jobs
