#pragma once

#include <optional>
#include <span>
#include <vector>

#include "lib/model/digest.h"

namespace whichrank::diagnosis {

// Once one pod's log shows when the last run began, what any pod printed before then is an earlier run's.
// Returns the digests marked so, without the pods that took no part in the last run. Empty if no log shows it.
std::optional<std::vector<Digest>> separate_runs_by_time(std::span<const Digest> digests);

}  // namespace whichrank::diagnosis
