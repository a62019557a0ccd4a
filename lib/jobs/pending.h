#pragma once

#include <span>

#include "lib/jobs/pod.h"
#include "lib/model/verdict.h"

namespace whichrank::jobs {

// A scheduler, an autoscaler or a registry often needs a moment.
inline constexpr Seconds kPendingGrace = 60s;

// The verdict on a gang whose pods have held GPUs for kPendingGrace while a peer cannot start. Empty for any other.
std::optional<Verdict> pending_verdict(std::span<const Pod* const> gang, WallTime now);

}  // namespace whichrank::jobs
