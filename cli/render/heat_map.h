#pragma once

#include "lib/base/json.h"

namespace whichrank::cli {

// A page of a fabric test's report: its faults, each port's bandwidth, and in a small fleet each link's.
std::string heat_map(const Json& report);

}  // namespace whichrank::cli
