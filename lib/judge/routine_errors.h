#pragma once

#include "lib/judge/judgement.h"

namespace whichrank::judge {

// Whether a failure that began at `failed_at` is only what a rollout, a scale-down or a drain does to a gang.
// A lost peer can make a program raise anything, so until the gang is back at work every error is excused. After that
// only errors of communication are.
bool is_routine_failure(const Rules& rules, const JobEvidence& evidence, PodSpan pods, const Verdict& failure,
                        WallTime failed_at, const Now& now);

}  // namespace whichrank::judge
