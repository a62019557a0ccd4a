#pragma once

#include "operator/nodes/node.h"
#include "operator/settings.h"

// A faulty node's way back into service, as a state machine with no I/O. docs/nodes.md draws it.
namespace whichrank::op {

struct NodeView {
  NodeObject object;
  std::optional<NodeFault> fault;
  bool agent_fails = false;  // by its own evidence, with no tenant's word
  std::optional<WallTime> heard_at;
  std::string withheld;         // why no further action may be taken
  bool is_fleet_known = false;  // this leader has had time to hear the other nodes
};

enum class TaskState { absent, waiting, running, succeeded, failed };

// What was seen of the work that the node's state calls for.
struct NodeWork {
  bool is_drained = false;
  TaskState repair = TaskState::absent;
  TaskState check = TaskState::absent;
  std::string check_message;
};

// Whether the agent has passed the node since it came to its present state.
bool passes_again(const NodeView& node);

jobs::NodeRecord next_record(const NodeView& node, const NodeWork& work, const NodePolicy& policy, WallTime now);

}  // namespace whichrank::op
