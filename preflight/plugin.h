#pragma once

#include <string>

namespace whichrank::preflight {

// Copies the NCCL profiler plugin to where the job's container mounts it from. A failure is only logged.
void deliver_plugin(const std::string& folder);

}  // namespace whichrank::preflight
