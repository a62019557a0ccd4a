#pragma once

#include <string>

#include "lib/base/json.h"

namespace whichrank::test {

// Kubernetes objects read best as YAML. Unquoted numbers and booleans keep their type.
Json yaml(const std::string& text);

}  // namespace whichrank::test
