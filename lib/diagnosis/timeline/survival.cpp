#include "lib/diagnosis/timeline/survival.h"

#include "lib/diagnosis/timeline/passes.h"

namespace whichrank::diagnosis {
namespace {

// A process that still prints this long after an exception has caught it.
constexpr Seconds kOutputPastException = 20s;
// A traceback that may have been printed by a handler is fatal only if the exit follows this soon.
constexpr Seconds kPromptExit = 10s;
// The other ranks of a pod may queue calls for this long after one of them has failed.
constexpr Seconds kCallsOfOtherRanks = 1s;
// A watched container may have died of an error that came this shortly before its exit, or this near the end of its
// output.
constexpr Seconds kTeardownTime = 2min;
constexpr std::int64_t kTeardownLines = 20;
// Steps this few lines before an exit may be buffered output that a dying process flushed.
constexpr std::int64_t kMostFlushedLines = 400;

std::optional<Seconds> time_from(const Event& error, std::optional<WallTime> later) {
  if (!later || !error.seen->last_time()) return std::nullopt;
  return *later - *error.seen->last_time();
}

// PyTorch's hook for uncaught exceptions printed it, or the C++ runtime did as it aborted.
bool is_known_uncaught(const Event& error) { return error.seen->uncaught || !error.field(field::kTerminate).empty(); }

bool is_followed_by_steps(const Event& error, int steps) {
  if (error.seen->uncaught) return false;
  if (!error.rule->fatal) return steps >= kStepsPastError;
  // A crash can be that of a child, such as a program under test, and the words of a fatal error can be quoted.
  const bool ends_the_run =
      error.rule->reports_exit() || error.rule->waited || error.rule->reason == reasons::kCollectiveTimeout;
  if (ends_the_run || !error.pod->is_whole_file || error.source != Event::Source::log) return false;
  const bool steps_came_late = time_from(error, error.pod->digest->last_progress_at) > kOwnProgressPastError;
  return steps >= (steps_came_late ? kStepsPastError : kStepsPastFatal);
}

bool is_followed_by_output(const Event& error) {
  return time_from(error, error.seen->output_until) >= kOutputPastException;
}

// Calls after the process's end are those of its restart.
bool is_followed_by_calls(const Event& error, const ProcessEnd& end, Seconds span) {
  const std::optional<WallTime> called_at = error.pod->state != nullptr ? error.pod->state->called_at : std::nullopt;
  return time_from(error, called_at) > span && (!end.time || called_at <= *end.time + kClockTie);
}

// Ray and the inference engines number their workers, and what follows may be of any of them.
bool is_of_one_of_many_workers(const Event& error) { return error.seen->pid || !error.field(field::kWorker).empty(); }

bool its_ranks_went_on(const Event& error, const ProcessEnd& end) {
  const bool ends_its_process = error.rule->reports_exit() || is_known_uncaught(error);
  return error.source == Event::Source::log && !ends_its_process && !is_of_one_of_many_workers(error) &&
         is_followed_by_calls(error, end, kProgressPastFailure);
}

// An exception of the program's own, as opposed to a library's report that a peer or a device has failed.
bool may_have_been_caught(const Event& error) {
  const bool is_programs_own = error.rule->reason == "ApplicationError" || error.rule->owner == Owner::code;
  return is_programs_own && is_exception(error) && !error.rule->fatal && !is_known_uncaught(error);
}

bool was_caught(const Event& error, const LaterProgress& later, const ProcessEnd& end) {
  if (!may_have_been_caught(error)) return false;
  if (is_followed_by_output(error) && !is_of_one_of_many_workers(error)) return true;
  // It lived until something killed it. If its peers were already waiting, it may have hung in its teardown.
  return end.how == ProcessEnd::How::killed && !later.peers_waited_before_its_end;
}

bool watched_job_went_on(const Event& error, const LaterProgress& later) {
  if (!later.is_watched || error.source != Event::Source::log || error.rule->fact == Fact::worker_exit) return false;
  if (!has_died(error.pod->state)) return later.job_moved_on;
  const std::optional<Seconds> until_exit = time_from(error, error.pod->state->ended_at);
  if (!until_exit) return false;
  const bool is_recent = *until_exit <= kTeardownTime;
  // Pods that are loosely coupled step on while one of them goes down, so their progress does not clear it.
  if (later.job_moved_on) return !is_recent || later.job_logged_a_failure;
  const bool is_last_word = static_cast<std::int64_t>(error.pod->digest->lines) - error.seen->order <= kTeardownLines;
  return !is_recent && !is_last_word && !error.seen->uncaught && !later.job_logged_a_failure;
}

bool died_of(const Event& error, const LaterProgress& later, const ProcessEnd& end) {
  if (error.source == Event::Source::pod_status) return true;
  // Other pods share the node, and its kernel's complaint may be about one of those.
  if (error.source == Event::Source::kernel) return error.rule->fatal && has_died(error.pod->state);
  if (error.rule->reports_exit()) return true;
  if (is_followed_by_output(error)) return false;
  if (!is_known_uncaught(error) && is_followed_by_calls(error, end, kCallsOfOtherRanks)) return false;
  if (error.rule->fatal) return error.seen->uncaught || later.steps == 0;

  const auto fitting_exit = error.field(field::kTerminate).empty() ? ProcessEnd::How::exit_1 : ProcessEnd::How::aborted;
  if (end.how != fitting_exit || !end.is_final || !error.field(field::kSuperseded).empty()) return false;
  const std::optional<Seconds> until_exit = time_from(error, end.time);
  if (is_known_uncaught(error)) {
    return until_exit ? *until_exit <= kLongestShutdown : end.is_reported_by_launcher || error.seen->is_last_output;
  }
  const std::string& printed = error.field(field::kTraceback);
  const bool was_logged = printed == field::kLogged || printed == field::kMentioned;
  return !was_logged && error.seen->is_last_output && later.steps == 0 && until_exit && *until_exit <= kPromptExit;
}

// Gathers what fate_of() needs to know of each error.
class FateFinder {
 public:
  explicit FateFinder(const Job& job) : job_(job) {
    for (const Event& event : job.events) {
      if (!event.rule->waited || event.seen->is_followed_by_steps()) continue;
      any_timeout_ = any_timeout_ || event.is_timeout();
      const std::optional<WallTime> time = event.seen->time;
      if (time && (!first_wait_ || time < first_wait_)) first_wait_ = time;
    }
  }

  Fate find(const Event& error, int steps, const ProcessEnds& ends) const {
    const ProcessEnd end = ends.after(error);
    LaterProgress later{.steps = steps};
    later.peers_waited_before_its_end = first_wait_ && end.time ? *first_wait_ + kClockTie < *end.time : any_timeout_;
    if (job_.breakdown && error.pod->digest != nullptr) {
      later.is_watched = true;
      later.job_moved_on = job_.breakdown->moved_on_from(*error.seen, *error.pod->digest);
      later.job_logged_a_failure = job_.breakdown->is_logged();
    }
    return fate_of(error, later, end);
  }

 private:
  const Job& job_;
  bool any_timeout_ = false;
  std::optional<WallTime> first_wait_;
};

// The first report of an exit that says nothing of its cause.
const Event* unexplained_exit(PodEvents events) {
  const auto exit = std::ranges::find_if(events, [](const Event& event) {
    const bool reports_an_end = event.is_exit() || (event.rule->is(Trait::final) && !event.rule->is(Trait::stop));
    return event.is_active_failure() && reports_an_end && event.rule->weight < kWaitingWeight;
  });
  return exit == events.end() ? nullptr : &*exit;
}

void restore_last_error(PodEvents events, const FateFinder& finder) {
  const Event* exit = unexplained_exit(events);
  if (exit == nullptr) return;
  const bool is_status = exit->source == Event::Source::pod_status;
  const auto lines = static_cast<std::int64_t>(exit->pod->digest != nullptr ? exit->pod->digest->lines : 0);
  const std::int64_t exit_order = is_status ? lines : std::min(exit->seen->order, lines);
  const ProcessEnds ends(events);
  Event* last = nullptr;
  for (Event& error : events) {
    const bool is_of_another_rank = error.rank && exit->rank && error.rank != exit->rank;
    if (is_of_another_rank || (!is_status && error.seen->attempt > exit->seen->attempt)) continue;
    const bool explains_exit =
        error.is_active_failure() && error.rule->weight >= kWaitingWeight && (error.rank || !error.rule->waited);
    if (explains_exit) return;
    const bool is_near = error.seen->order < exit_order && exit_order - error.seen->order < kMostFlushedLines;
    if (error.fate != Fate::survived || error.rule->role != Role::cause || !is_near) continue;
    if (finder.find(error, 0, ends) != Fate::survived) last = &error;
  }
  if (last == nullptr) return;
  last->fate = Fate::unknown;
  last->relevance = Relevance::active;
}

}  // namespace

bool is_exception(const Event& error) {
  return error.rule->fact == Fact::exception || !error.field(field::kTraceback).empty() || is_known_uncaught(error);
}

Fate fate_of(const Event& error, const LaterProgress& later, const ProcessEnd& end) {
  const bool survived = error.seen->handled || is_followed_by_steps(error, later.steps) ||
                        its_ranks_went_on(error, end) || was_caught(error, later, end) ||
                        watched_job_went_on(error, later);
  if (survived) return Fate::survived;
  return died_of(error, later, end) ? Fate::fatal : Fate::unknown;
}

void demote_survived(Job& job) {
  const FateFinder finder(job);
  for_each_pod(job, [&](PodEvents events) {
    const ProcessEnds ends(events);
    for (Event& event : events) {
      if (!event.rule->fails()) continue;
      event.fate = finder.find(event, event.steps_after, ends);
      if (event.fate == Fate::survived) event.relevance = Relevance::passed;
    }
  });
}

// Python flushes its output as it exits, so old progress lines can follow the traceback that killed it.
void restore_error_before_exit(Job& job) {
  const FateFinder finder(job);
  for_each_pod(job, [&](PodEvents events) { restore_last_error(events, finder); });
}

}  // namespace whichrank::diagnosis
