#pragma once

#include "operator/jobs/tracked_pod.h"

// A pause that may be a hang is stored before anyone can delete its job. These decide when, and whether it stays.
namespace whichrank::op {

// A shorter pause is routine, and so is one that is no alarm by the pauses that the job has come back from.
inline constexpr Seconds kLongestRoutinePause = 30s;

bool is_long_pause(const judge::JobStatus& status);

// Since that time, a pod has failed or been told to stop, or none is left.
bool was_stopped_since(const TrackedPods& pods, WallTime recorded_at);

// Since that time, the job has been seen to move, or has finished its work.
bool has_gone_on_since(const judge::JobStatus& status, const TrackedPods& pods, WallTime recorded_at, const Now& now);

}  // namespace whichrank::op
