#pragma once

#include "lib/base/clock.h"

namespace whichrank {

inline double wall_seconds() { return unix_seconds(wall_now()); }
inline double steady_seconds() { return steady_now().time_since_epoch().count(); }

}  // namespace whichrank
