#include "lib/judge/job_state.h"

#include <fmt/core.h>

#include <algorithm>

#include "lib/judge/idle_gpus.h"

namespace whichrank::judge {
namespace {

std::string what_is_missing(const StallDetector& detector, PodSpan pods) {
  const auto running = std::ranges::count_if(pods, &PodView::is_running);
  const auto unheard = std::ranges::count_if(
      pods, [](const PodView* view) { return view->is_running() && (view->is_silent || !view->evidence.heard_at); });
  if (running == 0) return "Nothing of the job runs.";
  if (unheard > 0) {
    const bool is_cluster = !pods.front()->state->is_local;
    return fmt::format(
        "{} of its {} {} not reporting.", unheard, running,
        fmt::format("{}{} {}", is_cluster ? "pod" : "node", running == 1 ? "" : "s", unheard == 1 ? "is" : "are"));
  }
  if (detector.moves().last()) return "Its next NCCL call or line of progress is overdue, and nothing shows why.";
  return "It has shown neither NCCL calls nor lines of progress.";
}

// This needs no rank, which a server may not have.
bool are_idle_services(PodSpan pods) {
  const auto holds_gpus = [](const PodView* view) { return view->is_running() && view->pod().gpus > 0; };
  return std::ranges::any_of(pods, holds_gpus) &&
         std::ranges::all_of(pods, [&](const PodView* view) { return !holds_gpus(view) || is_idle_service(*view); });
}

SteadyTime last_report(PodSpan pods) {
  SteadyTime last;
  for (const PodView* view : pods) last = std::max(last, view->evidence.heard_at.value_or(last));
  return last;
}

}  // namespace

JobState state_of_job(const JobStatus& status, SteadyTime since, const StallDetector& detector, PodSpan pods) {
  using Word = JobState::Word;
  using From = JobState::Source;
  if (status.phase == Phase::ended) return {Word::ended, From::cluster, since};
  if (status.is_failing()) {
    const bool has_died = std::ranges::any_of(
        pods, [](const PodView* view) { return jobs::is_failure(view->state->outcome) || view->is_node_lost(); });
    return {status.phase == Phase::failed ? Word::failed : Word::failing, has_died ? From::cluster : From::output,
            since};
  }
  if (const Verdict* verdict = status.verdict()) {
    const Word word = verdict->kind == VerdictKind::pause ? Word::paused : Word::stalled;
    if (is_waste(*verdict)) return {word, verdict->reason == reasons::kLossNaN ? From::output : From::stacks, since};
    if (verdict->reason == reasons::kPeerPending || !detector.verdict()) return {word, From::cluster, since};
    return {word, detector.verdict_source(), detector.verdict_seen_at()};
  }
  if (detector.is_moving()) {
    return {Word::moving, detector.moves_by(), detector.moves().last().value_or(last_report(pods))};
  }
  if (detector.activity().is_idle() || are_idle_services(pods)) return {Word::idle, From::stacks, last_report(pods)};
  return JobState::unknown(what_is_missing(detector, pods), detector.moves().last());
}

}  // namespace whichrank::judge
