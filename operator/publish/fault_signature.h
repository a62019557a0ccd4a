#pragma once

#include "operator/publish/desired_state.h"

namespace whichrank::op {

// Equal for two verdicts of one job that differ only in their pods, ranks, times and amounts. The node is part of it
// where the node or the fabric is at fault.
std::string fault_signature(const jobs::JobRef& job, const Verdict& verdict, Pods pods);

}  // namespace whichrank::op
