#pragma once

#include "cli/cluster/kubectl.h"

namespace whichrank::cli {

// Where the chart is installed.
struct Release {
  Kubectl kubectl;   // in its namespace
  std::string name;  // of its objects
  std::string operator_pod;
};

// By a ready pod of the operator, in any namespace that the user may see.
Result<Release> find_release(const Kubectl& kubectl);

}  // namespace whichrank::cli
