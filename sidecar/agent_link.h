#pragma once

#include <functional>
#include <stop_token>
#include <string>

#include "lib/base/clock.h"
#include "lib/base/result.h"

namespace whichrank::sidecar {

// Posts to one of the agent's routes, and returns the body of its answer.
using AgentLink =
    std::function<Result<std::string>(const std::string& path, std::string body, Seconds timeout, std::stop_token)>;

// The agent itself has started this process, for a pod that has no sidecar.
bool is_run_by_agent();

// Null if the pod has no agent.
AgentLink link_to_agent();

}  // namespace whichrank::sidecar
