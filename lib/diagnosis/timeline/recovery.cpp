// In files, which have an end: a job that failed and then trained on to that end.

#include "lib/diagnosis/timeline/passes.h"

namespace whichrank::diagnosis {
namespace {

// One pod's failures, taken together.
struct Setback {
  explicit Setback(PodEvents events) {
    for (const Event& event : events) {
      if (!event.is_active_failure() || event.source == Event::Source::kernel) continue;
      failures.push_back(&event);
      steps_after = std::min(steps_after, event.steps_after);
      attempt = std::max(attempt, event.seen->attempt);
      last_time = std::max(last_time, event.seen->last_time());
      worker_exited = worker_exited || event.rule->fact == Fact::worker_exit;
      gave_up = gave_up || event.rule->is(Trait::final);
      uncaught = uncaught || event.seen->uncaught;
      only_exits = only_exits && event.rule->is(Trait::final) && event.rule->weight < kFollowOnWeight;
    }
  }

  // torchrun reports an exit once its workers are dead, so steps after that are not their flushed output.
  bool restarted() const { return worker_exited && !gave_up && steps_after >= kStepsPastError; }

  std::vector<const Event*> failures;
  int steps_after = kStepsPastFatal;
  int attempt = 0;
  std::optional<WallTime> last_time;
  bool worker_exited = false;
  bool gave_up = false;  // a launcher or a scheduler ended the run
  bool uncaught = false;
  bool only_exits = true;  // as of a helper's step, before the job's own
};

bool went_on(const Job& job, const JobProgress& later, const Setback& setback, std::optional<int> restarted_from) {
  const auto all = [&](auto test) { return std::all_of(setback.failures.begin(), setback.failures.end(), test); };
  if (!all([](const Event* event) { return event->source == Event::Source::log && event->pod->is_whole_file; }))
    return false;
  if (setback.restarted() || all([&](const Event* event) { return later.by_time(*event); })) return true;
  if (setback.gave_up || setback.uncaught) {
    if (setback.only_exits) {
      return all([&](const Event* event) { return event->steps_after >= kStepsPastFatal || later.by_line(*event); });
    }
  } else if (setback.steps_after >= kStepsPastFatal) {
    return true;
  }
  // Often one pod alone prints steps. The others were restarted with it, unless they failed again or gave up.
  const bool failed_since = setback.last_time && job.last_progress_at && setback.last_time > job.last_progress_at;
  return !setback.gave_up && !failed_since && setback.attempt <= restarted_from;
}

}  // namespace

// All pods or none: a victim whose timeout alone was dropped would look like the silent culprit.
void demote_recovered(Job& job) {
  std::vector<Setback> setbacks;
  std::optional<int> restarted_from;
  for_each_pod(job, [&](PodEvents events) {
    Setback setback(events);
    if (setback.restarted()) restarted_from = std::max(restarted_from, std::optional(setback.attempt));
    if (!setback.failures.empty()) setbacks.push_back(std::move(setback));
  });
  const JobProgress later(job);
  const auto is_over = [&](const Setback& setback) { return went_on(job, later, setback, restarted_from); };
  if (!std::all_of(setbacks.begin(), setbacks.end(), is_over)) return;
  for (Event& event : job.events) {
    if (event.is_active_failure() && event.source == Event::Source::log) event.relevance = Relevance::passed;
  }
  job.restarted = restarted_from.has_value();
}

}  // namespace whichrank::diagnosis
