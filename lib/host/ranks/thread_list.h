#pragma once

#include "lib/host/ranks/wait_chain.h"
#include "lib/model/activity.h"

namespace whichrank::host {

// All threads of a rank and of its children, and for one that `is_stuck` its native frames and asyncio tasks too.
std::vector<ThreadStack> list_threads(const SeenProcess& rank, bool is_stuck, ProcessSource& source);

}  // namespace whichrank::host
