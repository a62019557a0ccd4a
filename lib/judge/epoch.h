#pragma once

#include "lib/judge/pod_views.h"

namespace whichrank::judge {

// Removes what a pod printed or dumped before its job recovered at `epoch`. A sidecar that knows the epoch does this
// itself; this is for the digests of one that does not yet.
void forget_before(Digest& digest, WallTime epoch);

// For a job that recovered at `began`. Every failure that is known of its pods is then from before their epoch.
void move_epoch(JobMemory& memory, PodSpan pods, WallTime began);

// A failure whose Diagnosis has expired no longer says whether the job recovered from it.
void forget_old_failures(JobMemory& memory, const JobEvidence& evidence, WallTime oldest);

}  // namespace whichrank::judge
