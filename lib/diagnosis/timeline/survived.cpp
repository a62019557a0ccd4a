// Errors that the job went on from.

#include "lib/diagnosis/timeline/passes.h"

namespace whichrank::diagnosis {
namespace {

constexpr Seconds kLongestFlush = 60s;  // progress this long after an error is not a dying process's buffered output
constexpr std::int64_t kMostFlushedLines = 400;

bool is_deadly(const Event& event) { return event.is_active_failure() && (event.rule->fatal || event.seen->uncaught); }

// A crash can be that of a child, such as a program under test, and the words of a fatal error can be quoted.
bool was_outlived(const Event& event) {
  const Observation& seen = *event.seen;
  const bool ends_the_run = event.is_exit() || event.rule->is(Trait::final) || event.rule->waited ||
                            event.rule->reason == reasons::kCollectiveTimeout;
  if (!event.pod->is_whole_file || event.source != Event::Source::log || seen.uncaught || ends_the_run) return false;
  const bool is_old = seen.last_time() && event.pod->digest->last_progress_at > *seen.last_time() + kLongestFlush;
  return seen.steps_after >= (is_old ? kStepsPastError : kStepsPastFatal);
}

}  // namespace

LaterProgress::LaterProgress(const Job& job) : time_(job.last_progress_at) {
  for (const Event& event : job.events) {
    if (event.rule->fact != Fact::end) continue;
    std::int64_t& line = steady_lines_[event.seen->source];
    line = std::max(line, event.seen->line);
  }
}

bool LaterProgress::by_time(const Event& event) const {
  const Observation& seen = *event.seen;
  return seen.last_time() && time_ > *seen.last_time() + kLongestFlush;
}

bool LaterProgress::by_line(const Event& event) const {
  const auto steady = steady_lines_.find(event.seen->source);
  return steady != steady_lines_.end() && steady->second > event.number(field::kLastLine).value_or(event.seen->line);
}

void mark_passed(PodEvents events) {
  for (Event& event : events) {
    const Observation& seen = *event.seen;
    const bool went_on =
        event.rule->fatal ? was_outlived(event) : seen.steps_after >= kStepsPastError && !seen.uncaught;
    if (event.rule->fails() && (went_on || seen.handled || seen.survived)) event.relevance = Relevance::passed;
  }
}

// Python flushes its output as it exits, so old progress lines can follow the traceback that killed it.
void revive_last_words(PodEvents events) {
  const auto exit = std::find_if(events.begin(), events.end(), [](const Event& event) {
    const bool reports_an_end = event.is_exit() || (event.rule->is(Trait::final) && !event.rule->is(Trait::stop));
    return event.is_active_failure() && reports_an_end && event.rule->weight < kWaitingWeight;
  });
  if (exit == events.end()) return;
  const bool is_status = exit->source == Event::Source::pod_status;
  const auto lines = static_cast<std::int64_t>(exit->pod->digest != nullptr ? exit->pod->digest->lines : 0);
  const std::int64_t end = is_status ? lines : std::min(exit->seen->order, lines);
  Event* last = nullptr;
  for (Event& event : events) {
    const Observation& seen = *event.seen;
    if ((event.rank && exit->rank && event.rank != exit->rank) || (!is_status && seen.attempt > exit->seen->attempt))
      continue;
    if (event.is_active_failure() && event.rule->weight >= kWaitingWeight && (event.rank || !event.rule->waited))
      return;
    const bool near = seen.order < end && end - seen.order < kMostFlushedLines;
    const bool was_caught = seen.handled || seen.survived;
    if (event.relevance == Relevance::passed && !was_caught && event.rule->role == Role::cause && near) last = &event;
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
  if (std::any_of(job.events.begin(), job.events.end(), is_deadly)) return;
  const LaterProgress later(job);
  for (Event& event : job.events) {
    if (event.is_active_failure() && (later.by_time(event) || later.by_line(event)))
      event.relevance = Relevance::passed;
  }
}

void mark_passed_by_outcome(Job& job) {
  if (std::any_of(job.events.begin(), job.events.end(), is_deadly)) return;
  bool any_done = false;
  for_each_pod(job, [&](PodEvents events) {
    std::int64_t done_at = -1;
    for (const Event& event : events) {
      if (event.rule->fact == Fact::done || event.rule->fact == Fact::success)
        done_at = std::max(done_at, event.seen->order);
    }
    any_done = any_done || done_at >= 0;
    for (Event& event : events) {
      const bool may_have_died =
          event.rule->waited || event.rule->fact == Fact::exception || !event.field(field::kTraceback).empty();
      if (event.is_active_failure() && event.source == Event::Source::log && event.seen->order < done_at &&
          !may_have_died)
        event.relevance = Relevance::passed;
    }
  });
  const auto is_more_than_parting = [](const Event& e) { return e.is_active_failure() && !e.rule->is(Trait::parting); };
  if (!any_done || std::any_of(job.events.begin(), job.events.end(), is_more_than_parting)) return;
  for (Event& event : job.events) {
    if (event.is_active_failure()) event.relevance = Relevance::passed;
  }
}

// Once the ranks have met, PyTorch marks an exception that ends one. A traceback without that mark is then a
// wrapper script's, or was caught.
void mark_caught(Job& job) {
  int heaviest = 0;
  for (const Event& event : job.events) {
    if (event.is_active_failure() && event.seen->uncaught) heaviest = std::max(heaviest, event.weight);
  }
  if (heaviest < kOwnFaultWeight) return;
  for (Event& event : job.events) {
    const std::string& printed = event.field(field::kTraceback);
    if (!event.is_active_failure() || is_deadly(event) || printed.empty()) continue;
    const bool is_of_a_rank = event.seen->rank || event.seen->local_rank || event.seen->pid;
    if (printed == field::kMentioned || (!is_of_a_rank && event.weight >= kOwnFaultWeight && event.weight <= heaviest))
      event.relevance = Relevance::passed;
  }
}

// A running pod's log has no end, so nothing here can make one fail.
void promote_last_words(Job& job) {
  bool any_failure = false;
  for (const Event& event : job.events) {
    if (event.rule->fact == Fact::success && !event.pod->label.empty()) return;
    if (!event.is_active_failure()) continue;
    if (event.weight >= kGaveUpWeight && !event.rule->is(Trait::stop)) return;
    any_failure = true;
  }
  const LaterProgress later(job);
  const auto printed_steps =
      std::count_if(job.pods.begin(), job.pods.end(), [](const Pod& pod) { return pod.has_steps(); });
  for_each_pod(job, [&](PodEvents events) {
    const Pod& pod = *events.front().pod;
    if (!pod.is_whole_file) return;
    std::int64_t done_at = -1;
    for (const Event& event : events) {
      if (event.rule->fact == Fact::done) done_at = std::max(done_at, event.seen->order);
    }
    for (Event& event : events) {
      if (event.field(field::kAtEnd).empty() || event.seen->order < done_at) continue;
      // A pod that prints no steps may be quiet, and not stuck.
      const bool may_be_quiet = printed_steps > 0 && !pod.has_steps() &&
                                !(event.seen->last_time() > job.last_progress_at && job.last_progress_at);
      const bool says_less = any_failure && event.rule->reason == reasons::kUnrecognized;
      event.promoted = !may_be_quiet && !says_less && !later.by_time(event) && !later.by_line(event);
    }
  });
}

}  // namespace whichrank::diagnosis
