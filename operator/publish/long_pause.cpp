#include "operator/publish/long_pause.h"

#include <algorithm>
#include <ranges>

#include "lib/stall/stalls.h"

namespace whichrank::op {
namespace {

using JobWord = judge::JobState::Word;

bool has_finished_its_work(const TrackedPod& tracked) {
  const jobs::Pod& pod = *tracked.pod;
  // A helper container may keep the pod running after the job's own have ended well.
  const bool only_helpers_run = pod.state.outcome == PodOutcome::running && !pod.up_since && !pod.past_deadline;
  return !pod.deleting && (pod.state.outcome == PodOutcome::succeeded || only_helpers_run);
}

bool is_stopped_since(const TrackedPod& tracked, WallTime time) {
  const jobs::Pod& pod = *tracked.pod;
  if (tracked.is_left_behind() || has_finished_its_work(tracked)) return false;
  const PodState& state = tracked.state();
  const bool has_ended = pod.deleting || pod.past_deadline || jobs::is_failure(state.outcome);
  return has_ended && state.ended_at.value_or(time) >= time;
}

}  // namespace

bool is_long_pause(const judge::JobStatus& status) {
  stall::Stalls earlier;
  earlier.learn_pause(status.memory.longest_pause);
  return status.state.word() == JobWord::paused && status.still_for > earlier.alarm_after(kLongestRoutinePause);
}

bool was_stopped_since(const TrackedPods& pods, WallTime recorded_at) {
  return std::ranges::any_of(pods, [&](const auto& entry) { return is_stopped_since(entry.second, recorded_at); }) ||
         std::ranges::all_of(pods, [](const auto& entry) { return entry.second.pod->peer.finished; });
}

bool has_gone_on_since(const judge::JobStatus& status, const TrackedPods& pods, WallTime recorded_at, const Now& now) {
  const JobWord word = status.state.word();
  if (word == JobWord::moving || word == JobWord::idle) return true;
  // Processes that are told to stop flush old steps. A launcher's success has its controller delete the workers.
  const bool is_stopped =
      std::ranges::any_of(pods, [&](const auto& entry) { return is_stopped_since(entry.second, recorded_at); });
  const bool has_launcher_finished = std::ranges::any_of(std::views::values(pods), [](const TrackedPod& tracked) {
    return tracked.pod->job.launches && has_finished_its_work(tracked);
  });
  if (std::ranges::all_of(std::views::values(pods), has_finished_its_work)) return true;
  if (has_launcher_finished && word != JobWord::paused) return true;
  return !is_stopped && !status.is_failing() && status.last_move > now.to_steady(recorded_at);
}

}  // namespace whichrank::op
