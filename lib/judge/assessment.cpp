#include "lib/judge/assessment.h"

#include <algorithm>

namespace whichrank::judge {
namespace {

// Kubernetes rounds its times down to a second. A pod's end in the same second as a deletion is the likelier cause.
constexpr Seconds kEndedFirstMargin = 500ms;

void keep_earliest(std::optional<WallTime>& earliest, WallTime time) {
  earliest = std::min(time, earliest.value_or(time));
}

// What a process prints once it has been told to stop is not a failure.
bool counts(const PodView& view, std::optional<WallTime> progress_at) {
  const PodState& state = *view.state;
  if (!view.logged || state.outcome == PodOutcome::succeeded || view.logged->is_outlived(progress_at)) return false;
  const std::optional<WallTime> began = view.logged->began(progress_at);
  return state.outcome != PodOutcome::deleted || (began && began < state.ended_at);
}

bool was_deleted(const PodView& view) { return view.pod().deleting || view.state->outcome == PodOutcome::deleted; }

// Since when every pod that has not ended has had `since`; empty if one lacks it.
std::optional<SteadyTime> all_since(PodSpan pods, std::optional<WallTime> jobs::Pod::* since, const Now& now) {
  std::optional<WallTime> latest;
  for (const PodView* view : pods) {
    const jobs::Pod& pod = view->pod();
    if (pod.peer.finished) continue;
    if (!(pod.*since)) return std::nullopt;
    latest = std::max(latest, pod.*since);
  }
  if (!latest) return std::nullopt;
  return now.to_steady(*latest);
}

}  // namespace

Assessment assess(PodSpan pods, bool replaced, const Now& now) {
  const std::optional<WallTime> progress_at = last_logged_progress(pods);
  Assessment result;
  JobFacts& facts = result.facts;
  std::optional<WallTime> first_failure;
  std::optional<WallTime> first_deletion;
  std::optional<WallTime> last_death;
  bool all_deleted = true;
  bool any_logged = false;
  bool any_restarted = false;
  facts.succeeded = !pods.empty();

  for (const PodView* each : pods) {
    const PodView& view = *each;
    const jobs::Pod& pod = view.pod();
    const PodState& state = *view.state;
    const bool succeeded = state.outcome == PodOutcome::succeeded;
    facts.succeeded &= pod.state.outcome == PodOutcome::succeeded && !pod.deleting;
    all_deleted &= succeeded || was_deleted(view);
    result.was_killed |= pod.past_deadline || state.outcome == PodOutcome::deleted || (succeeded && pod.deleting);
    any_restarted |= pod.state_since_restart.has_value() || pod.restarts > 0;
    if (was_deleted(view) && !jobs::is_failure(state.outcome)) {
      keep_earliest(first_deletion, state.ended_at.value_or(now.wall));
    }

    if (jobs::is_failure(state.outcome)) {
      keep_earliest(first_failure, state.ended_at.value_or(WallTime()) - kEndedFirstMargin);
      keep_earliest(result.first_failure, state.ended_at.value_or(now.wall));
      // `pod.state` has the newest end, and `state` the one that began the chain.
      const WallTime ended = std::max(pod.state.ended_at, state.ended_at).value_or(pod.created);
      result.last_failure = std::max(result.last_failure, std::optional(ended));
      if (state.outcome != PodOutcome::blocked) last_death = std::max(last_death, std::optional(ended));
      facts.all_up &= pod.peer.finished ? replaced : pod.up_since.has_value();
    }
    if (view.is_node_lost()) {
      keep_earliest(first_failure, now.wall);
      facts.all_up = false;
    }
    if (counts(view, progress_at)) {
      any_logged = true;
      keep_earliest(first_failure, view.logged->began(progress_at).value_or(now.wall));
      keep_earliest(result.first_failure, view.logged->began(progress_at).value_or(now.wall));
      const WallTime last = view.logged->last_at.value_or(pod.created);
      result.last_failure = std::max(result.last_failure, std::optional(last));
      if (view.logged->deaths > 0)
        last_death = std::max(last_death, std::optional(view.logged->died_at.value_or(last)));
    }
  }

  result.stopped_at = first_deletion;
  result.is_being_stopped = first_deletion && (!first_failure || first_deletion <= first_failure);
  facts.stopped = all_deleted && result.is_being_stopped;
  facts.failing = first_failure.has_value();
  if (last_death) facts.died_at = now.to_steady(*last_death);
  const auto may_idle = [](const PodView* view) { return view->pod().job.workload.may_idle; };
  if (std::ranges::all_of(pods, may_idle)) facts.ready_since = all_since(pods, &jobs::Pod::ready_since, now);
  if (any_restarted || !any_logged) {
    // A server's requests are progress in its log, but no steps. A job that has stepped only before is hung.
    const std::optional<SteadyTime> up_since = all_since(pods, &jobs::Pod::up_since, now);
    if (!progress_at || now.to_steady(*progress_at) > up_since) facts.restarted_at = up_since;
  }
  return result;
}

SteadyTime DeathClock::heard_at(SteadyTime died_at, bool was_restarted, const Now& now) {
  const WallTime stamp = now.to_wall(died_at);
  if (!heard_at_ || was_restarted || stamp > last_stamp_ + 1ms) heard_at_ = now.steady;
  last_stamp_ = std::max(last_stamp_, stamp);
  return *heard_at_;
}

}  // namespace whichrank::judge
