#pragma once

#include "lib/host/ranks/py_spy.h"
#include "lib/model/activity.h"

namespace whichrank::host {

// Finds the ranks among one pod's processes, and reads their stacks. `unwatched` says what could not be read.
Activity read_stacks(const std::vector<int>& pids, const StackQuery& query, const PySpy& spy, Seconds time_limit);

}  // namespace whichrank::host
