#pragma once

#include "cli/cluster/kubectl.h"

namespace whichrank::cli {

// As kubectl chooses it.
std::string current_namespace(const Kubectl& kubectl);

// None if the user may not list them.
std::vector<std::string> visible_namespaces(const Kubectl& kubectl);

}  // namespace whichrank::cli
