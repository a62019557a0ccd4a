#include "lib/jobs/routine_stop.h"

#include <algorithm>

#include "lib/jobs/kinds.h"

namespace whichrank::jobs {
namespace {

constexpr Seconds kCreatedTogether = 5s;  // a pod that is newer than a peer by more may be a replacement

// A container's earlier failure may hide the deletion in `state`.
std::optional<WallTime> deleted_at(const Pod& pod) {
  const PodState& state = pod.state_since_restart ? *pod.state_since_restart : pod.state;
  return state.outcome == PodOutcome::deleted ? state.ended_at : std::nullopt;
}

bool is_soon_after(WallTime earlier, WallTime later) { return later >= earlier && later - earlier <= kRoutineStopSpan; }

// A StatefulSet never deletes a pod because one has failed. Other controllers do, within the same second.
bool is_deleted_on_failure(const Pod& pod) {
  return kind_of(pod.job).deletes_on_failure || !pod.job.creator.starts_with("StatefulSet/");
}

// When the gang lost `pod`, or the pod that it replaces, if that explains errors at `failed_at`.
std::optional<WallTime> routinely_lost_at(const Pod& pod, WallTime failed_at) {
  if (!pod.job.is_rolled) return std::nullopt;
  if (const std::optional<WallTime> deleted = deleted_at(pod)) {
    const Seconds margin = is_deleted_on_failure(pod) && !pod.drained ? 1s : 0s;
    return is_soon_after(*deleted + margin, failed_at) ? deleted : std::nullopt;
  }
  // The deleted pod may be gone, but its replacement shows that the gang was incomplete.
  const bool is_replacement =
      !is_deleted_on_failure(pod) && !is_failure(pod.state.outcome) && is_soon_after(failed_at, pod.created);
  return is_replacement ? std::optional(failed_at) : std::nullopt;
}

// Whether a pod has ended in a way that no peer's absence causes, such as running out of memory.
bool has_own_cause(std::span<const Pod* const> job, WallTime failed_at) {
  return std::ranges::any_of(job, [&](const Pod* pod) {
    const PodState& state = pod->state;
    const bool is_exit = state.outcome == PodOutcome::failed && state.exit_code;
    return is_failure(state.outcome) && !is_exit && state.ended_at > failed_at - kRoutineStopSpan;
  });
}

}  // namespace

bool follows_routine_stop(std::span<const Pod* const> job, WallTime failed_at) {
  failed_at = std::chrono::floor<std::chrono::seconds>(failed_at);  // as Kubernetes' times are
  if (has_own_cause(job, failed_at)) return false;
  return std::ranges::any_of(job, [&](const Pod* lost) {
    const std::optional<WallTime> lost_at = routinely_lost_at(*lost, failed_at);
    // Only a pod that lived through the loss can fail of it. A group that is made anew after each crash has none.
    const auto lived_through_it = [&](const Pod* peer) {
      return peer != lost && peer->created <= *lost_at && deleted_at(*peer).value_or(failed_at) >= failed_at &&
             (!peer->peer.finished || peer->state.ended_at >= failed_at);
    };
    return lost_at && std::ranges::any_of(job, lived_through_it);
  });
}

bool follows_unseen_stop(std::span<const Pod* const> job, WallTime failed_at, WallTime watched_since) {
  if (has_own_cause(job, failed_at)) return false;
  return std::ranges::any_of(job, [&](const Pod* fresh) {
    const bool may_replace = fresh->job.is_rolled && !is_deleted_on_failure(*fresh) &&
                             !is_failure(fresh->state.outcome) && fresh->created <= watched_since &&
                             is_soon_after(fresh->created, failed_at);
    const auto is_older = [&](const Pod* peer) { return peer->created < fresh->created - kCreatedTogether; };
    return may_replace && std::ranges::any_of(job, is_older);
  });
}

std::optional<WallTime> has_all_pods_since(std::span<const Pod* const> job, WallTime failed_at) {
  std::optional<WallTime> newest;
  for (const Pod* pod : job) newest = std::max(newest, std::optional(pod->created));
  const auto is_missing = [&](const Pod* pod) { return deleted_at(*pod) > newest && deleted_at(*pod) <= failed_at; };
  return newest > failed_at || std::ranges::any_of(job, is_missing) ? std::nullopt : newest;
}

}  // namespace whichrank::jobs
