#pragma once

#include "lib/host/ranks/wait_chain.h"
#include "lib/model/activity.h"

namespace whichrank::host {

// Where a rank is. Native frames and asyncio tasks are read only if its key is still `stuck_key`, and they never change
// the key.
Stack describe_rank(const SeenProcess& rank, const std::optional<std::string>& stuck_key, ProcessSource& source);

// A thread in state D cannot be stopped, and one that someone else has stopped is theirs.
bool may_be_inspected(const SeenProcess& process);

}  // namespace whichrank::host
