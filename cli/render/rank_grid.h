#pragma once

#include "lib/model/timed_map.h"

namespace whichrank::cli {

// The job's state. Then a character for each rank, or for several in a large job, and a line for each group.
// What has expired by `now` is shown as unknown.
std::string to_grid(const TimedMap& published, WallTime now, bool colour);

}  // namespace whichrank::cli
