#pragma once

#include <string>

#include "lib/base/json.h"

namespace whichrank::cli {

// What `check` says of one node.
struct CheckResult {
  int exit_code = 2;
  std::string text;  // the preflight's table, and a last line with the outcome
};

// The preflight lets a job go on whatever it could not see, or the job could do without. A node's check does not.
// `output` is that of a check pod that exited 0.
CheckResult review_check(const std::string& output, const Result<Json>& node);

}  // namespace whichrank::cli
