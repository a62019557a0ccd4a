#pragma once

#include <vector>

#include "lib/checks/checks.h"

// Which port and GID each end of a test between two nodes uses.
namespace whichrank::checks {

// Points into the node's facts.
struct EndChoice {
  const RdmaPort* port = nullptr;  // null if the node has none that fits; the invitation's error says why
  const Gid* gid = nullptr;        // null on InfiniBand
  int pkey_index = 0;
  fabric::Invitation invitation;  // all of it that is known before a queue pair exists
};

// Whether it offers reliable connections, and carries jobs' data. EFA and iWARP do not connect this way.
bool is_testable(const RdmaPort& port);

// Whether the agent can test it now. A RoCE port has no GID for the agent while a pod has its interface.
bool can_answer(const RdmaPort& port);

// The ports that the job would use, each with the job's GID, partition, traffic class and service level.
std::vector<EndChoice> ends_of_job(const Inputs& inputs);

// The same end if the job set no GID index, traffic class or service level; and the variables that make it differ.
std::pair<EndChoice, std::vector<std::string>> end_by_default(const Inputs& inputs, const EndChoice& end);

// The port with the node's own address.
EndChoice end_of_node(const NodeFacts& node, const RdmaPort& port);

// The port that `caller` wants, or else the one most likely to be on its rail.
EndChoice end_to_answer(const NodeFacts& node, const fabric::Invitation& caller);

}  // namespace whichrank::checks
