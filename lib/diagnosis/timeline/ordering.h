#pragma once

#include "lib/diagnosis/timeline/job.h"

namespace whichrank::diagnosis {

// Sets the relevance of every event, and returns the failure that began the chain, or null.
const Event* order_failures(Job& job);

}  // namespace whichrank::diagnosis
