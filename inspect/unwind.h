#pragma once

#include <map>
#include <vector>

#include "inspect/frame.h"
#include "inspect/snapshot.h"

namespace whichrank::inspect {

// The frames of each thread, innermost first. It reads only the snapshots and the modules' code.
Result<std::map<int, std::vector<Frame>>> unwind(int pid, const std::map<int, Snapshot>& snapshots);

}  // namespace whichrank::inspect
