#include "lib/judge/failures.h"

#include "lib/judge/incident.h"

namespace whichrank::judge {

// A failure that the job has recovered from is one that it has gone on from.
static_assert(diagnosis::kProgressPastFailure == kFlushMargin + kProgressSpan);

Verdict judge_outputs(const diagnosis::Catalogue& catalogue, std::span<const Digest* const> digests,
                      std::span<const PodState> pods, std::optional<WallTime> known_progress,
                      const diagnosis::PrintCommands& print_commands) {
  return diagnosis::judge(catalogue, digests, pods, diagnosis::Watched{known_progress}, print_commands);
}

}  // namespace whichrank::judge
