#pragma once

#include <string>

#include "lib/base/clock.h"

namespace whichrank::preflight {

// Copies the NCCL profiler plugin to where the job's container mounts it from. A failure is only logged.
void deliver_plugin(const std::string& folder);

// Gives the node's agent until `deadline` to put it there. The job's container can mount only a file that exists.
void await_plugin(const std::string& folder, SteadyTime deadline);

}  // namespace whichrank::preflight
