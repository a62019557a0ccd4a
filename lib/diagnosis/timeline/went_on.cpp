// Errors that the job as a whole went on from, whatever became of the process that printed them.

#include "lib/diagnosis/timeline/passes.h"

namespace whichrank::diagnosis {
namespace {

bool is_deadly(const Event& event) { return event.is_active_failure() && (event.rule->fatal || event.seen->uncaught); }

}  // namespace

JobProgress::JobProgress(const Job& job) : time_(job.last_progress_at) {
  for (const Event& event : job.events) {
    if (event.rule->fact != Fact::end) continue;
    std::int64_t& line = steady_lines_[event.seen->source];
    line = std::max(line, event.seen->line);
  }
}

bool JobProgress::by_time(const Event& event) const {
  const Observation& seen = *event.seen;
  return seen.last_time() && time_ > *seen.last_time() + kOwnProgressPastError;
}

bool JobProgress::by_line(const Event& event) const {
  const auto steady = steady_lines_.find(event.seen->source);
  return steady != steady_lines_.end() && steady->second > event.number(field::kLastLine).value_or(event.seen->line);
}

// A watched job has not failed until a container has died, a collective has failed or a launcher has lost a worker.
void demote_without_exit(Job& job) {
  if (!job.breakdown || job.breakdown->is_logged()) return;
  for (Event& event : job.events) {
    if (event.is_active_failure() && event.source == Event::Source::log && !has_died(event.pod->state))
      event.relevance = Relevance::passed;
  }
}

// The first attempt that failed began the chain.
void demote_later_attempts(Job& job) {
  for_each_pod(job, [](PodEvents events) {
    int first = INT32_MAX;
    for (const Event& event : events) {
      if (event.is_active_failure() && event.source != Event::Source::pod_status)
        first = std::min(first, event.seen->attempt);
    }
    for (Event& event : events) {
      if (event.relevance == Relevance::active && event.seen->attempt > first)
        event.relevance = Relevance::later_attempt;
    }
  });
}

// Most pods print no progress of their own.
void demote_before_others_progress(Job& job) {
  if (std::any_of(job.events.begin(), job.events.end(), is_deadly)) return;
  const JobProgress later(job);
  for (Event& event : job.events) {
    if (event.is_active_failure() && (later.by_time(event) || later.by_line(event)))
      event.relevance = Relevance::passed;
  }
}

void demote_before_clean_end(Job& job) {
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
void demote_beside_uncaught(Job& job) {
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
void promote_last_lines(Job& job) {
  bool any_failure = false;
  for (const Event& event : job.events) {
    if (event.rule->fact == Fact::success && !event.pod->label.empty()) return;
    if (!event.is_active_failure()) continue;
    if (event.weight >= kGaveUpWeight && !event.rule->is(Trait::stop)) return;
    any_failure = true;
  }
  const JobProgress later(job);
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
