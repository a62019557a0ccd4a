#pragma once

#include "cli/cluster/node_status.h"
#include "lib/base/clock.h"
#include "lib/model/finding.h"

// The checks of `doctor` on what whichrank does to the fleet. `kubectl` is how their next steps begin.
namespace whichrank::cli {

// Fails if no GPU pod gets past its preflight on any node. `pods` are the injected ones.
Finding judge_blocked(const Json& nodes, const Json& pods, const std::string& kubectl, WallTime now);

// Fails while a check only warns, because it failed on many nodes at once.
Finding judge_demoted(const Json& nodes, const std::string& kubectl);

// Whether the operator hears the agents of the ready GPU nodes. Empty if it does.
std::optional<Finding> judge_agents_heard(const Json& nodes, const Watchers& watchers,
                                          const std::string& operator_logs);

// "a, b, c and 4 more"
std::string some_of(std::vector<std::string> names);

}  // namespace whichrank::cli
