#pragma once

#include <vector>

#include "lib/jobs/pod.h"
#include "lib/model/verdict.h"

namespace whichrank::jobs {

// A pod that never started explains whatever its peers went on to print. `blocked` is not empty, and `report` is its
// first pod's; without one, that pod's termination message speaks.
Verdict blocked_verdict(const std::vector<const Pod*>& blocked, const PreflightReport* report);

}  // namespace whichrank::jobs
