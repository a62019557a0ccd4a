#include "lib/jobs/routine_stop.h"

#include <algorithm>

namespace whichrank::jobs {
namespace {

// The present state, which a container's earlier failure may hide.
const PodState& present_state(const Pod& pod) { return pod.state_since_restart ? *pod.state_since_restart : pod.state; }

bool is_near_after(WallTime earlier, WallTime later) { return later >= earlier && later - earlier <= kRoutineStopSpan; }

bool explains_errors(const Pod& pod, WallTime failed_at) {
  if (!pod.job.is_rolled) return false;
  // A StatefulSet never deletes a pod because one has failed. Other controllers do, within the same second.
  const bool answers_failures = pod.job.kind == "LeaderWorkerSet" || !pod.job.creator.starts_with("StatefulSet/");
  const PodState& state = present_state(pod);
  if (state.outcome == PodOutcome::deleted && state.ended_at) {
    return is_near_after(*state.ended_at + (answers_failures && !pod.drained ? 1s : 0s), failed_at);
  }
  // The deleted pod may be gone, but its replacement shows that the gang was incomplete. Creation is in whole seconds.
  const bool has_failed_itself = is_failure(pod.state.outcome);
  return !answers_failures && !has_failed_itself &&
         is_near_after(std::chrono::floor<std::chrono::seconds>(failed_at), pod.created);
}

// No peer's absence causes these.
bool has_own_cause(const Pod& pod, WallTime failed_at) {
  const PodState& state = pod.state;
  const bool is_exit = state.outcome == PodOutcome::failed && state.exit_code;
  return is_failure(state.outcome) && !is_exit && state.ended_at > failed_at - kRoutineStopSpan;
}

}  // namespace

bool follows_routine_stop(std::span<const Pod* const> job, WallTime failed_at) {
  return std::ranges::any_of(job, [&](const Pod* pod) { return explains_errors(*pod, failed_at); }) &&
         std::ranges::none_of(job, [&](const Pod* pod) { return has_own_cause(*pod, failed_at); });
}

}  // namespace whichrank::jobs
