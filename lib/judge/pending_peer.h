#pragma once

#include "lib/judge/stall_detector.h"

namespace whichrank::judge {

// With those of the job's earlier attempts.
std::vector<const jobs::Pod*> all_pods(const JobEvidence& evidence);

// The verdict on a gang that is shown to wait for a pod that cannot start.
std::optional<Verdict> pending_peer(const JobEvidence& evidence, PodSpan pods, const StallDetector& detector,
                                    const Now& now);

}  // namespace whichrank::judge
