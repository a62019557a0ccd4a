// Cause and effect come from what a message is, then from one process's own order, and from clocks only last.

#include "lib/diagnosis/timeline/ordering.h"

#include <algorithm>
#include <unordered_set>

namespace whichrank::diagnosis {
namespace {

using Relevance = Event::Relevance;
using Events = std::span<Event>;

constexpr Seconds kTie = 5s;             // seconds, between the clocks of two nodes
constexpr Seconds kLauncherGrace = 35s;  // torchrun reports an exit only after it has stopped the other workers
// Programs print local time, so a gap near half an hour means different time zones.
constexpr Seconds kTimeZoneGap = 1700s;
constexpr int kOwnFaultWeight = 55;

bool is_exit(const Event& event) { return event.rule->fact == Fact::worker_exit || event.seen->order == INT64_MAX; }
bool is_timeout(const Event& event) { return event.rule->waited && event.rule->reason == reasons::kCollectiveTimeout; }

// These also happen to a process because its job is being torn down. A transport's complaint is different: it often
// comes after the general error that it explains.
bool can_be_teardown(const Event& event) {
  const std::string& reason = event.rule->reason;
  return event.rule->weight < kRootWeight &&
         (event.rule->blame == Blame::self || reason == reasons::kProcessKilled || reason == reasons::kProcessCrashed);
}

template <typename Visit>
void for_each_pod(Job& job, Visit visit) {
  for (auto first = job.events.begin(); first != job.events.end();) {
    const auto end = std::find_if(first, job.events.end(), [&](const Event& event) { return event.pod != first->pod; });
    visit(Events(first, end));
    first = end;
  }
}

void mark_passed(Events events) {
  for (Event& event : events) {
    const Observation& seen = *event.seen;
    const bool went_on = seen.steps_after > 1 && !event.rule->fatal && !seen.uncaught;
    if (event.rule->fails() && (went_on || seen.handled || seen.survived)) event.relevance = Relevance::passed;
  }
}

// Python flushes its output as it exits, so old progress lines can follow the traceback that killed it.
void revive_last_words(Events events) {
  constexpr std::int64_t kLongestFlush = 400;
  const auto exit = std::find_if(events.begin(), events.end(), [](const Event& event) {
    return event.is_active_failure() && is_exit(event) && event.rule->weight < kWaitingWeight;
  });
  if (exit == events.end()) return;
  const std::int64_t end = std::min<std::int64_t>(exit->seen->order, exit->pod->digest ? exit->pod->digest->lines : 0);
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
void mark_later_attempts(Events events) {
  int first = INT32_MAX;
  for (const Event& event : events) {
    if (event.is_active_failure() && event.seen->order != INT64_MAX) first = std::min(first, event.seen->attempt);
  }
  for (Event& event : events) {
    if (event.relevance == Relevance::active && event.seen->attempt > first) event.relevance = Relevance::later_attempt;
  }
}

bool may_be_one_process(const Event& a, const Event& b) {
  if (a.rank && b.rank) return a.rank == b.rank;
  if (a.seen->pid && b.seen->pid) return a.seen->pid == b.seen->pid;
  return !b.rank || !a.rank;
}

void mark_teardown(Events events) {
  std::unordered_set<int> stopped_pids;
  if (const Digest* digest = events.front().pod->digest) {
    for (const Process& process : digest->processes) {
      if (process.stopped) stopped_pids.insert(process.pid);
    }
  }
  std::unordered_set<int> waiting_ranks;
  std::unordered_set<int> waiting_pids;
  bool waited = false;
  bool timed_out = false;
  const Event* transport_error = nullptr;
  for (Event& event : events) {
    if (!event.is_active_failure() || event.from_kernel) continue;
    const bool is_vague = event.rule->reason == reasons::kProcessCrashed || event.rule->id == "exception";
    if (is_vague && transport_error != nullptr && may_be_one_process(*transport_error, event)) {
      event.relevance = Relevance::aftermath;
      continue;
    }
    if (event.rule->weight > kWaitingWeight && !can_be_teardown(event)) transport_error = &event;
    const int pid = event.seen->pid.value_or(-1);
    if (event.rule->waited) {
      if (event.rank) waiting_ranks.insert(*event.rank);
      if (event.seen->pid) waiting_pids.insert(pid);
      waited = true;
      timed_out = timed_out || is_timeout(event);
    } else if (can_be_teardown(event)) {
      const bool whole_pod = event.seen->order == INT64_MAX && !event.seen->time;
      const bool was_waiting = event.rank ? waiting_ranks.contains(*event.rank) : timed_out || (whole_pod && waited);
      if (was_waiting || waiting_pids.contains(pid) || (is_exit(event) && stopped_pids.contains(pid))) {
        event.relevance = Relevance::aftermath;
      }
    }
  }
}

// The first moment by each kind of clock. Only clocks of one kind can be compared.
struct Moment {
  std::optional<LogTime> clock;
  std::optional<WallTime> time;

  void include(const Observation& seen) {
    if (seen.clock) clock = std::min(clock.value_or(*seen.clock), *seen.clock);
    if (seen.time) time = std::min(time.value_or(*seen.time), *seen.time);
  }

  // The collector's clocks are in one time zone, so they can overrule the programs' when those are hours apart.
  std::optional<Seconds> until(const Observation& seen) const {
    const auto by_time = seen.time && time ? std::optional(*seen.time - *time) : std::nullopt;
    const auto by_clock = seen.clock && clock ? std::optional(*seen.clock - *clock) : std::nullopt;
    const bool zones_differ = by_clock && by_time && abs(*by_clock - *by_time) >= kTimeZoneGap;
    return by_clock && !zones_differ ? by_clock : by_time;
  }
};

void mark_late(Job& job) {
  Moment first_wait;
  bool timed_out = false;
  std::unordered_set<const Pod*> waiting;
  for (const Event& event : job.events) {
    if (!event.is_active_failure() || !event.rule->waited) continue;
    first_wait.include(*event.seen);
    timed_out = timed_out || is_timeout(event);
    waiting.insert(event.pod);
  }
  for (Event& event : job.events) {
    if (!event.is_active_failure() || event.rule->waited || event.rule->weight >= kRootWeight) continue;
    const Seconds delay = first_wait.until(*event.seen).value_or(0s);
    if (delay > (is_exit(event) ? kLauncherGrace : kTie) && !event.rule->text.empty()) {
      event.relevance = Relevance::aftermath;
    } else if (event.rule->id == "launcher-signalled" &&
               (delay < -kTie || (!timed_out && !waiting.contains(event.pod)))) {
      event.weight = kWaitingWeight + 1;
    }
  }
}

// Controllers delete and kill a failed job's pods, so what the cluster did counts only if it came first.
void judge_outcomes(Job& job) {
  std::optional<WallTime> first_failure;
  bool first_was_timeout = false;
  bool others_failed = false;
  bool others_waited = false;
  int removed = 0;
  const auto is_removal = [](const Event& e) { return e.rule->id == "pod-deleted" || e.rule->id == "pod-terminated"; };
  std::unordered_set<const Pod*> removed_pods;
  std::unordered_set<const Pod*> waiting_pods;
  for (const Event& event : job.events) {
    if (is_removal(event)) ++removed, removed_pods.insert(event.pod);
  }
  for (const Event& event : job.events) {
    if (!event.is_active_failure() || event.from_kernel || event.rule->id == "pod-unschedulable") continue;
    if (event.rule->waited) waiting_pods.insert(event.pod);
    if (is_removal(event) || (removed_pods.contains(event.pod) && event.rule->reason == reasons::kProcessKilled))
      continue;
    others_failed = true;
    others_waited = others_waited || event.rule->waited || event.rule->reason == reasons::kRendezvousFailed;
    if (event.seen->time && (!first_failure || event.seen->time < first_failure)) {
      first_failure = event.seen->time;
      first_was_timeout = is_timeout(event);
    }
  }
  for (Event& event : job.events) {
    if (!event.is_active_failure()) continue;
    const bool is_outcome = event.seen->order == INT64_MAX;
    const bool timed = event.seen->time && first_failure;
    const Seconds delay = timed ? *event.seen->time - *first_failure : 0s;
    const bool before = delay < -kTie;
    bool counts = true;
    if (event.rule->id == "pod-unschedulable") {
      counts = others_failed;
    } else if (event.from_kernel) {
      // Other pods share the node, and its kernel's complaint may be about one of those.
      counts = others_failed && (event.rule->weight > 85 || !waiting_pods.contains(event.pod));
    } else if (is_removal(event)) {
      const bool tie = delay <= kTie && removed == 1 && others_waited && !(timed && first_was_timeout);
      counts = others_failed ? before || (tie && !waiting_pods.contains(event.pod)) : event.rule->id != "pod-deleted";
    } else if (is_outcome) {
      const bool late = delay > (event.rule->weight >= kRootWeight ? kLauncherGrace : kTie);
      counts = event.rule->weight < kWaitingWeight || before ||
               !(late || (waiting_pods.contains(event.pod) && event.rule->weight < kRootWeight));
    } else if (removed_pods.contains(event.pod) && event.rule->reason == reasons::kProcessKilled) {
      counts = false;  // its launcher's echo of the removal
    }
    if (!counts) event.relevance = others_failed && !event.from_kernel ? Relevance::aftermath : Relevance::passed;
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
  std::erase_if(best, [&](const Event* event) { return moment(event) > first + kTie; });
  // Within a tie the catalogue's order decides, so that neither clocks nor names can.
  return *std::min_element(best.begin(), best.end(), [](const Event* a, const Event* b) {
    return std::pair(a->rule->id.empty(), a->rule->id.empty() ? nullptr : a->rule) <
           std::pair(b->rule->id.empty(), b->rule->id.empty() ? nullptr : b->rule);
  });
}

// The job failed and nothing says why, so a warning that it did not go on from is the best account.
void promote_warnings(Job& job, const Event& first) {
  for (Event& event : job.events) {
    const bool says_more = event.rule->reason != reasons::kUnrecognized || first.rule->reason == reasons::kUnrecognized;
    event.promoted =
        event.rule->role == Role::warning && event.rule->weight > 0 && event.seen->steps_after < 2 && says_more;
  }
}

}  // namespace

const Event* order_failures(Job& job) {
  for_each_pod(job, [](Events events) {
    mark_passed(events);
    revive_last_words(events);
    mark_later_attempts(events);
  });
  mark_passed_by_others(job);
  for_each_pod(job, mark_teardown);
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
