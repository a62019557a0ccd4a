#pragma once

#include <span>

#include "lib/jobs/pod.h"

namespace whichrank::jobs {

// A deleted pod's peers lose it within its grace period, which is 30 s by default, and may fail again as they restart.
inline constexpr Seconds kRoutineStopSpan = 2min;

// Whether errors that began at `failed_at` are only what a rollout, a scale-down or a drain does to a gang. `job` has
// the pods of all its attempts, deleted ones too. Such pods are restarted for ever, so a real fault shows again later.
bool follows_routine_stop(std::span<const Pod* const> job, WallTime failed_at);

// The same, for a deletion before `watched_since`. A StatefulSet's pod that is newer than a peer shows that there was
// one.
bool follows_unseen_stop(std::span<const Pod* const> job, WallTime failed_at, WallTime watched_since);

// When the newest pod was created. Nothing if that was after `failed_at`, or if a pod was deleted between the two.
std::optional<WallTime> has_all_pods_since(std::span<const Pod* const> job, WallTime failed_at);

}  // namespace whichrank::jobs
