#pragma once

#include <string>

#include "lib/model/node_facts.h"

namespace whichrank::preflight {

// The branches of the PCI tree that end in a GPU or an RDMA card; all of them if there is neither.
std::string draw_topology(const NodeFacts& node, bool colour);

}  // namespace whichrank::preflight
