#pragma once

#include "lib/diagnosis/timeline/job.h"

namespace whichrank::diagnosis {

// How sure a verdict is that rests on this failure alone. No other code proves anything by a log or a pod's state.
Certainty certainty_of(const Job& job, const Event& failure);

}  // namespace whichrank::diagnosis
