// Cause and effect come from what a message is, then from one process's own order, and from clocks only last.

#include "lib/diagnosis/timeline/ordering.h"

#include <algorithm>

#include "lib/diagnosis/timeline/passes.h"

namespace whichrank::diagnosis {
namespace {

const Event* choose_first(const Job& job) {
  std::vector<const Event*> best;  // the first of each pod, among those of the highest weight
  for (const Event& event : job.events) {
    if (!event.is_active_failure()) continue;
    if (!best.empty() && event.weight > best.front()->weight) best.clear();
    if (best.empty() || (event.weight == best.front()->weight && best.back()->pod != event.pod)) {
      best.push_back(&event);
    }
  }
  if (best.empty()) return nullptr;
  const bool by_clock = std::all_of(best.begin(), best.end(), [](const Event* event) { return event->seen->clock; });
  const bool by_time = std::all_of(best.begin(), best.end(), [](const Event* event) { return event->seen->time; });
  const auto moment = [&](const Event* event) {
    if (by_clock) return event->seen->clock->time_since_epoch();
    return by_time ? event->seen->time->time_since_epoch() : Seconds();
  };
  Seconds first = moment(best.front());
  for (const Event* event : best) first = std::min(first, moment(event));
  std::erase_if(best, [&](const Event* event) { return moment(event) > first + kClockTie; });
  // Within a tie the catalogue's order decides, so that neither clocks nor names can.
  return *std::min_element(best.begin(), best.end(), [](const Event* a, const Event* b) {
    return std::pair(a->rule->id.empty(), a->rule->id.empty() ? nullptr : a->rule) <
           std::pair(b->rule->id.empty(), b->rule->id.empty() ? nullptr : b->rule);
  });
}

// The job failed and nothing says why, so a warning that it did not go on from is the best account.
void promote_warnings(Job& job, const Event& first) {
  for (Event& event : job.events) {
    if (event.rule->is(Trait::last_words) && (event.promoted || event.rule->reason != reasons::kUnrecognized)) continue;
    const bool says_more = event.rule->reason != reasons::kUnrecognized || first.rule->reason == reasons::kUnrecognized;
    event.promoted = event.rule->role == Role::warning && event.rule->weight > 0 &&
                     event.seen->steps_after < kStepsPastError && says_more;
  }
}

}  // namespace

const Event* order_failures(Job& job) {
  for_each_pod(job, [](PodEvents events) {
    mark_passed(events);
    revive_last_words(events);
  });
  mark_recovered(job);
  for_each_pod(job, mark_later_attempts);
  mark_passed_by_others(job);
  mark_passed_by_outcome(job);
  mark_caught(job);
  promote_last_words(job);
  for_each_pod(job, mark_teardown);
  mark_traps(job);
  mark_stops(job);
  mark_late(job);
  judge_outcomes(job);
  if (const Event* first = choose_first(job)) {
    if (first->weight > kWaitingWeight || first->rule->waited) return first;
    promote_warnings(job, *first);
    return choose_first(job);
  }
  // Only the end of a chain is here.
  for (Event& event : job.events) {
    if (event.relevance == Relevance::aftermath && event.rule->weight < kOwnFaultWeight)
      event.relevance = Relevance::active;
  }
  return choose_first(job);
}

}  // namespace whichrank::diagnosis
