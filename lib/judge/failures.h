#pragma once

#include <optional>
#include <span>

#include "lib/diagnosis/judge.h"
#include "lib/diagnosis/timeline/breakdown.h"
#include "lib/model/digest.h"
#include "lib/model/pod_state.h"
#include "lib/model/verdict.h"
#include "lib/rules/catalogue.h"

// Which of a pod's messages say that its job has failed, and which only explain a failure that its state shows.

namespace whichrank::judge {

using diagnosis::logged_failure;
using diagnosis::LoggedFailure;

// The verdict on a watched job's outputs and states. Errors that it survived are only notes. `known_progress` is the
// job's last, in case the pod that printed it is not among the digests.
Verdict judge_outputs(const diagnosis::Catalogue& catalogue, std::span<const Digest* const> digests,
                      std::span<const PodState> pods, std::optional<WallTime> known_progress,
                      const diagnosis::PrintCommands& print_commands);

}  // namespace whichrank::judge
