#pragma once

#include "operator/nodes/node.h"
#include "operator/settings.h"

// A faulty node's way back into service, as a state machine with no I/O. docs/nodes.md draws it.
namespace whichrank::op {

struct NodeView {
  NodeObject object;
  std::optional<NodeFault> fault;
  bool is_known = false;   // see Node
  bool is_stored = false;  // `fault` follows from the health in `object`; until it does, no step is taken
  std::string withheld;    // why no further action may be taken
};

enum class TaskState { absent, waiting, running, succeeded, failed, unproven };

// What was seen of the work that the node's state calls for.
struct NodeWork {
  bool is_drained = false;
  std::string spared_pods;  // that the drain will not evict, by name
  TaskState repair = TaskState::absent;
  TaskState check = TaskState::absent;
  std::string check_message;
  std::vector<std::string> failed_checks;
};

// Whether the agent has passed the node since it came to its present state, and it has all that it had.
bool passes_again(const NodeView& node);

jobs::NodeRecord next_record(const NodeView& node, const NodeWork& work, const NodePolicy& policy, WallTime now);

}  // namespace whichrank::op
