#pragma once

#include <vector>

#include "inspect/frame.h"
#include "inspect/modules.h"

namespace whichrank::inspect {

// The functions inlined at `address`, innermost first, and then the function that holds them.
std::vector<Frame> frames_at(const Module& module, Address address);

}  // namespace whichrank::inspect
