#include "lib/diagnosis/timeline/process_end.h"

#include <algorithm>
#include <csignal>

namespace whichrank::diagnosis {
namespace {

using How = ProcessEnd::How;

// Kubernetes rounds its times down to a second, and a container's last lines are stamped just after it has ended.
constexpr Seconds kEndTimeError = 2s;

// Launchers give signal N as -N, and shells and Kubernetes as 128 + N.
How how_of_exit_code(std::int64_t code) {
  const std::int64_t signal = code < 0 ? -code : code - kSignalExitBase;
  if (signal == SIGKILL || signal == SIGTERM) return How::killed;
  if (signal == SIGABRT) return How::aborted;
  return code == 1 ? How::exit_1 : How::other_error;
}

How how_container_ended(const PodState& state) {
  switch (state.outcome) {
    case PodOutcome::failed:
      return state.exit_code ? how_of_exit_code(*state.exit_code) : How::other_error;
    case PodOutcome::oom_killed:
    case PodOutcome::evicted:
    case PodOutcome::preempted:
    case PodOutcome::node_lost:
      return How::killed;
    default:
      return How::unknown;
  }
}

How how_reported(const Event& report) {
  if (report.source != Event::Source::log || !report.rule->reports_exit()) return How::unknown;
  // A launcher or a scheduler that sends a signal itself does so because some other process has failed.
  const bool is_own_kill = report.rule->role == Role::cause && report.field(field::kScheduler).empty() &&
                           report.rule->reason == reasons::kProcessKilled && !report.rule->is(Trait::stop);
  if (is_own_kill) return How::killed;
  const std::optional<std::int64_t> code = report.number(field::kExitCode);
  if (!code) return How::unknown;
  const How how = how_of_exit_code(*code);
  return how == How::killed ? How::other_error : how;
}

}  // namespace

ProcessEnds::ProcessEnds(std::span<const Event> pod_events) {
  if (const PodState* state = pod_events.front().pod->state) {
    has_container_ = true;
    container_ = {.how = how_container_ended(*state), .time = state->ended_at};
  }
  for (const Event& event : pod_events) {
    if (event.source != Event::Source::log || !event.rule->fails()) continue;
    const bool is_of_a_later_container = container_.time && event.seen->time > *container_.time + kEndTimeError;
    if (!is_of_a_later_container) last_attempt_ = std::max(last_attempt_, event.seen->attempt);
    if (how_reported(event) == How::unknown) continue;
    reports_.push_back(&event);
    if (event.rank) report_by_attempt_and_rank_.try_emplace({event.seen->attempt, *event.rank}, &event);
  }
  std::ranges::stable_sort(reports_, {}, [](const Event* report) { return report->seen->order; });
}

const Event* ProcessEnds::report_after(const Event& error) const {
  if (error.rank) {
    const auto own = report_by_attempt_and_rank_.find({error.seen->attempt, *error.rank});
    if (own != report_by_attempt_and_rank_.end() && own->second->seen->order > error.seen->order) return own->second;
  }
  const auto next = std::ranges::upper_bound(reports_, error.seen->order, {},
                                             [](const Event* report) { return report->seen->order; });
  return next != reports_.end() && (*next)->seen->attempt == error.seen->attempt ? *next : nullptr;
}

ProcessEnd ProcessEnds::after(const Event& error) const {
  const bool was_retried = error.seen->attempt < last_attempt_;
  const Event* report = error.source == Event::Source::log ? report_after(error) : nullptr;
  if (report == nullptr) {
    const bool ended_earlier = container_.time && error.seen->time > *container_.time + kEndTimeError;
    if (ended_earlier || was_retried) return {};
    return {.how = container_.how, .time = container_.time, .is_final = true};
  }
  // The launcher stopped this process, or will, because of the one that it names.
  if (error.rank && report->rank && error.rank != report->rank) return {};

  ProcessEnd end{.how = how_reported(*report), .time = report->seen->time, .is_reported_by_launcher = true};
  // torchrun exits with 1 however its worker ended, and other launchers pass the worker's code on.
  const bool container_fits = container_.how == How::exit_1 || container_.how == end.how;
  const bool container_went_on = end.time && container_.time > *end.time + kLongestShutdown;
  end.is_final = !has_container_ || (container_fits && !container_went_on && !was_retried);
  return end;
}

}  // namespace whichrank::diagnosis
