#pragma once

#include <string>
#include <vector>

#include "lib/base/json.h"

namespace whichrank::cli {

// Whether this replica of the operator runs with nodes.taint.
bool taints_nodes(const Json& operator_pod);

// NAMESPACE/NAME of each DaemonSet that runs on a GPU node now, and could start no pod there once the node is tainted.
std::vector<std::string> daemon_sets_locked_out(const Json& daemon_sets, const Json& nodes);

}  // namespace whichrank::cli
