// Cause and effect come from what a message is, then from one process's own order, and from clocks only last.

#include "lib/diagnosis/timeline/ordering.h"

#include <algorithm>
#include <array>

#include "lib/diagnosis/timeline/passes.h"

namespace whichrank::diagnosis {
namespace {

struct OrderingPass {
  std::string_view name;  // as `diagnose --explain` prints it; docs/diagnosis.md lists them
  void (*run)(Job& job);
};

constexpr auto kOrderingPasses = std::to_array<OrderingPass>({
    {"survived", demote_survived},
    {kNoExitPass, demote_without_exit},
    {"error-before-exit", restore_error_before_exit},
    {"recovered", demote_recovered},
    {"later-attempt", demote_later_attempts},
    {"others-progressed", demote_before_others_progress},
    {"clean-end", demote_before_clean_end},
    {"beside-uncaught", demote_beside_uncaught},
    {"last-lines", promote_last_lines},
    {"teardown", demote_teardown},
    {"self-abort", demote_self_aborts},
    {"stop-after-trouble", demote_stops_after_trouble},
    {"after-first-wait", demote_after_first_wait},
    {"cleanup", demote_cleanup},
});

void run(const OrderingPass& pass, Job& job) {
  pass.run(job);
  for (Event& event : job.events) {
    if (event.relevance == Relevance::active) {
      event.demoted_by = {};
    } else if (event.demoted_by.empty()) {
      event.demoted_by = pass.name;
    }
  }
}

// A digest's list of waiting ranks does not know of other pods' progress, or of this pod's state.
void note_outlived_waits(Job& job) {
  if (!job.breakdown) return;
  for (const Event& event : job.events) {
    if (event.relevance == Relevance::passed && is_communication_failure(job.catalogue, *event.seen))
      job.pods[event.pod - job.pods.data()].outlived_a_wait = true;
  }
}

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
    event.promoted =
        event.rule->role == Role::warning && event.rule->weight > 0 && event.steps_after < kStepsPastError && says_more;
  }
}

}  // namespace

const Event* order_failures(Job& job) {
  for (const OrderingPass& pass : kOrderingPasses) run(pass, job);
  note_outlived_waits(job);
  if (const Event* first = choose_first(job)) {
    if (first->weight > kWaitingWeight || first->rule->waited) return first;
    promote_warnings(job, *first);
    return choose_first(job);
  }
  // Only the end of a chain is here.
  for (Event& event : job.events) {
    if (event.relevance == Relevance::aftermath && event.rule->weight < kOwnFaultWeight) {
      event.relevance = Relevance::active;
      event.demoted_by = {};
    }
  }
  return choose_first(job);
}

}  // namespace whichrank::diagnosis
