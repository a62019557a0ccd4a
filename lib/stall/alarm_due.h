#pragma once

#include "lib/stall/stalls.h"

namespace whichrank::stall {

// Whether a job that had stood still for all of `silence` would be in alarm. Asking for a dump can crash a job that
// moves, so by default none is asked for before this.
inline bool is_alarm_due(Stalls stalls, Seconds silence, Seconds floor) {
  stalls.hold({}, silence, SteadyTime());
  return stalls.is_alarm(floor);
}

}  // namespace whichrank::stall
