#pragma once

#include <vector>

#include "lib/model/finding.h"
#include "lib/model/node_facts.h"

namespace whichrank::checks {

// What holds for a node whatever job runs on it, under the ids driver, rdma-ports, acs, gpu-health and environment.
// Only what would stop any job is a `fail`.
std::vector<Finding> judge_node(const NodeFacts& facts);

}  // namespace whichrank::checks
