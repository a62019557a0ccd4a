#pragma once

#include "lib/judge/pod_views.h"

namespace whichrank::judge {

// By the counters of the first rank that has a step, or else by the printed steps. Empty if neither shows it now.
std::optional<Seconds> step_time_of(PodSpan pods);

}  // namespace whichrank::judge
