#pragma once

#include "lib/judge/stall_detector.h"

namespace whichrank::judge {

// The one word for a job. `since` is when its phase began. Good news needs fresh evidence of its own.
JobState state_of_job(const JobStatus& status, SteadyTime since, const StallDetector& detector, PodSpan pods);

}  // namespace whichrank::judge
