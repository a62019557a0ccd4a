// Errors that the job went on from.

#include "lib/diagnosis/timeline/passes.h"

namespace whichrank::diagnosis {

void mark_passed(PodEvents events) {
  for (Event& event : events) {
    const Observation& seen = *event.seen;
    const bool went_on = seen.steps_after > 1 && !event.rule->fatal && !seen.uncaught;
    if (event.rule->fails() && (went_on || seen.handled || seen.survived)) event.relevance = Relevance::passed;
  }
}

// Python flushes its output as it exits, so old progress lines can follow the traceback that killed it.
void revive_last_words(PodEvents events) {
  constexpr std::int64_t kLongestFlush = 400;
  const auto exit = std::find_if(events.begin(), events.end(), [](const Event& event) {
    return event.is_active_failure() && event.is_exit() && event.rule->weight < kWaitingWeight;
  });
  if (exit == events.end()) return;
  const auto lines = static_cast<std::int64_t>(exit->pod->digest != nullptr ? exit->pod->digest->lines : 0);
  const std::int64_t end = exit->source == Event::Source::pod_status ? lines : std::min(exit->seen->order, lines);
  Event* last = nullptr;
  for (Event& event : events) {
    if (event.rank && exit->rank && event.rank != exit->rank) continue;
    if (event.is_active_failure() && event.rule->weight >= kWaitingWeight && (event.rank || !event.rule->waited))
      return;
    const bool near = event.seen->order < end && end - event.seen->order < kLongestFlush;
    if (event.relevance == Relevance::passed && !event.seen->handled && !event.seen->survived &&
        event.rule->role == Role::cause && near)
      last = &event;
  }
  if (last != nullptr) last->relevance = Relevance::active;
}

// The first attempt that failed began the chain.
void mark_later_attempts(PodEvents events) {
  int first = INT32_MAX;
  for (const Event& event : events) {
    if (event.is_active_failure() && event.source != Event::Source::pod_status)
      first = std::min(first, event.seen->attempt);
  }
  for (Event& event : events) {
    if (event.relevance == Relevance::active && event.seen->attempt > first) event.relevance = Relevance::later_attempt;
  }
}

// Most pods print no progress of their own.
void mark_passed_by_others(Job& job) {
  constexpr Seconds kWellAfter = 60s;
  const auto ended_it = [](const Event& e) { return e.is_active_failure() && (e.rule->fatal || e.seen->uncaught); };
  if (std::any_of(job.events.begin(), job.events.end(), ended_it)) return;
  std::optional<WallTime> last_progress;
  for (const Pod& pod : job.pods) {
    if (pod.digest != nullptr) last_progress = std::max(last_progress, pod.digest->last_progress_at);
  }
  for (Event& event : job.events) {
    if (event.is_active_failure() && event.seen->count == 1 && event.seen->time &&
        last_progress > *event.seen->time + kWellAfter) {
      event.relevance = Relevance::passed;
    }
  }
}

}  // namespace whichrank::diagnosis
