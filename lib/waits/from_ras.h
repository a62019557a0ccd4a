#pragma once

#include <span>

#include "lib/model/digest.h"
#include "lib/waits/position.h"

namespace whichrank::waits {

// The one process that every sample singles out, in the same state. One sample of a healthy job also shows ranks
// behind.
std::optional<RasSuspect> agreed_suspect(std::span<const RasSample* const> samples);

// `is_waiting` and `uses_transfers` are what the job's logs and dumps show.
RankPosition position_from_ras(const RasSuspect& suspect, bool is_waiting, bool uses_transfers);

}  // namespace whichrank::waits
