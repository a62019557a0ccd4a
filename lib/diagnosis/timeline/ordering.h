#pragma once

#include "lib/diagnosis/timeline/job.h"

namespace whichrank::diagnosis {

// The pass that sets aside an error in a watched job whose containers all live, whether or not it was survived.
inline constexpr std::string_view kNoExitPass = "no-exit";

// Sets the relevance of every event, and returns the failure that began the chain, or null.
const Event* order_failures(Job& job);

}  // namespace whichrank::diagnosis
