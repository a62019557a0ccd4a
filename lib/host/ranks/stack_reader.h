#pragma once

#include "lib/host/ranks/stack_tools.h"
#include "lib/model/activity.h"

namespace whichrank::host {

// Finds the ranks among one pod's processes, and reads their stacks. `unwatched` says what could not be read.
Activity read_stacks(const std::vector<int>& pids, const StackQuery& query, const StackTools& tools,
                     Seconds time_limit);

}  // namespace whichrank::host
