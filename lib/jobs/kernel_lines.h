#pragma once

#include <string>
#include <vector>

#include "lib/model/node_facts.h"

namespace whichrank::jobs {

// The lines that a pod may see: kills in its own cgroup, and Xids without the process that they name.
std::vector<KernelLine> kernel_lines_for(const std::string& pod_uid, const std::vector<KernelLine>& lines);

}  // namespace whichrank::jobs
