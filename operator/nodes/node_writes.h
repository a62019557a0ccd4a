#pragma once

#include "operator/nodes/node.h"
#include "operator/publish/write.h"

// The patches that make a Node show what the operator has decided.
namespace whichrank::op {

// A merge patch that keeps new pods off the node because of `check`, or with none lets them back. Null if the node is
// so already.
Json taint_patch(const NodeObject& node, const std::optional<std::string>& check);

// The next write for the node, with its Event, if it does not yet show its health, this taint and its fault.
void plan_node_write(const Node& node, const std::optional<std::string>& taint_check, const Now& now, Writes& writes);

}  // namespace whichrank::op
