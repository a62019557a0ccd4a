#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "lib/diagnosis/judge.h"
#include "lib/model/digest.h"
#include "lib/model/pod_state.h"
#include "lib/model/verdict.h"
#include "lib/rules/catalogue.h"

// Which of a pod's messages say that its job has failed, and which only explain a failure that its state shows.

namespace whichrank::judge {

// What a pod's output shows without an exit code: a collective or its transport failed, or a worker died.
struct LoggedFailure {
  std::int64_t deaths = 0;          // reports by a launcher that a worker ended badly
  std::optional<WallTime> died_at;  // the last of those
  std::optional<WallTime> first_at;
  std::optional<WallTime> last_at;

  // Whether the job, which last moved at `progress_at`, has gone on from it. A death needs a verdict even so.
  bool is_outlived(std::optional<WallTime> progress_at) const;
  // When it began, leaving out an earlier message that the job went on from.
  std::optional<WallTime> began(std::optional<WallTime> progress_at) const;
};

std::optional<LoggedFailure> logged_failure(const diagnosis::Catalogue& catalogue, const Digest& digest);

// Sets Observation::survived on the errors that no container died of, so that the verdict only notes them.
// `known_progress` is the job's last, in case the pod that printed it is not among the digests.
void mark_survived_errors(const diagnosis::Catalogue& catalogue, std::span<Digest> digests,
                          std::span<const PodState> pods, std::optional<WallTime> known_progress = std::nullopt);

// The verdict on a watched job's outputs and states. Errors that it survived are only notes. The digests stay as they
// are.
Verdict judge_outputs(const diagnosis::Catalogue& catalogue, std::span<const Digest* const> digests,
                      std::span<const PodState> pods, std::optional<WallTime> known_progress,
                      const diagnosis::PrintCommands& print_commands);

// Whether a stalled job's later failure is the better verdict. That the job was then killed is not.
bool replaces_stall(const Verdict& failure, bool stall_has_culprit);

}  // namespace whichrank::judge
