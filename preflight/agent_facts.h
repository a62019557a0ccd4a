#pragma once

#include "lib/model/node_facts.h"

namespace whichrank::preflight {

// The agent can read what a pod cannot. Ports and devices stay as the pod sees them.
void add_agent_facts(NodeFacts& own, const NodeFacts& agent);

}  // namespace whichrank::preflight
