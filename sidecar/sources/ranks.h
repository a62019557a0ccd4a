#pragma once

#include "lib/monitor/rank_monitor.h"
#include "sidecar/options.h"

namespace whichrank::sidecar {

// Follows the pod's ranks, with stacks from the node's agent if there is one. Null if they are not to be watched.
std::unique_ptr<RankMonitor> watch_ranks(const Options& options, std::function<void()> on_urgent_change);

// Asks the agent for every thread of the pod's ranks, and prints them as an Activity.
Result<> print_stacks(const Options& options);

}  // namespace whichrank::sidecar
