#pragma once

#include "lib/base/clock.h"

namespace whichrank::cli {

// "40 s ago", "7 min ago", "3 h ago", "12 days ago"
std::string ago(WallTime time, WallTime now);

}  // namespace whichrank::cli
