#pragma once

#include "cli/cluster/kubectl.h"
#include "cli/render/stack_groups.h"

namespace whichrank::cli {

// One answer for each pod, from its sidecar, by `kubectl exec`.
std::vector<StackAnswer> ask_pods_for_stacks(const Kubectl& kubectl, const std::vector<Json>& pods);

}  // namespace whichrank::cli
