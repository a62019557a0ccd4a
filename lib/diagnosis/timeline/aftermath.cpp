// Errors that came of an earlier failure.

#include <unordered_set>
#include <utility>

#include "lib/diagnosis/timeline/passes.h"

namespace whichrank::diagnosis {
namespace {

constexpr Seconds kLauncherGrace = 35s;  // torchrun reports an exit only after it has stopped the other workers
// Programs print local time, so a gap near half an hour means different time zones.
constexpr Seconds kTimeZoneGap = 1700s;

// These also happen to a process because its job is being torn down. A transport's complaint is different: it often
// comes after the general error that it explains.
bool can_be_teardown(const Event& event) {
  const std::string& reason = event.rule->reason;
  return event.rule->weight < kRootWeight && !event.promoted &&
         (event.rule->blame == Blame::self || reason == reasons::kProcessKilled || reason == reasons::kProcessCrashed);
}

bool may_be_one_process(const Event& a, const Event& b) {
  if (a.rank && b.rank) return a.rank == b.rank;
  if (a.seen->pid && b.seen->pid) return a.seen->pid == b.seen->pid;
  return !b.rank || !a.rank;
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

// Whether a job was already stuck, or broken, when it was stopped.
bool precedes_stop(const Event& trouble, const Event& stop) {
  const Rule& rule = *trouble.rule;
  if (!trouble.is_active_failure() || trouble.source != Event::Source::log || rule.is(Trait::stop)) return false;
  const bool hung = rule.is(Trait::last_words) || rule.reason == reasons::kCollectiveTimeout ||
                    rule.reason == reasons::kCollectiveStalled || rule.reason == reasons::kWatchdogHang;
  const bool broke = (rule.fatal || trouble.seen->uncaught) && !rule.is(Trait::final) && !trouble.is_exit() &&
                     rule.reason != reasons::kPeerLost && rule.reason != reasons::kProcessKilled;
  if (!hung && !broke) return false;
  if (trouble.seen->time && stop.seen->time) return trouble.seen->time < stop.seen->time;
  // A scheduler stops all ranks at once, so none lives to time out afterwards.
  if (hung && stop.rule->blame == Blame::none) return true;
  return trouble.seen->source == stop.seen->source && trouble.seen->line < stop.seen->line &&
         (trouble.pod == stop.pod || !trouble.pod->label.empty());
}

// What failed in a job, apart from the removal of its pods.
class OtherFailures {
 public:
  explicit OtherFailures(const Job& job) {
    for (const Event& event : job.events) {
      if (event.rule->is(Trait::removal)) removed_pods_.insert(event.pod);
    }
    for (const Event& event : job.events) {
      if (!event.is_active_failure() || event.source == Event::Source::kernel) continue;
      if (event.rule->waited) waiting_pods_.insert(event.pod);
      if (event.rule->is(Trait::needs_failure) || event.rule->is(Trait::removal) || echoes_removal(event)) continue;
      any_ = true;
      any_own_fault_ = any_own_fault_ || (event.source == Event::Source::log && event.rule->blame == Blame::self &&
                                          event.rule->weight >= kOwnFaultWeight);
      any_waited_ = any_waited_ || event.rule->waited || event.rule->reason == reasons::kRendezvousFailed;
      if (event.seen->time && (!first_time_ || event.seen->time < first_time_)) {
        first_time_ = event.seen->time;
        first_was_timeout_ = event.is_timeout();
      }
    }
  }

  bool any() const { return any_; }

  // Whether the event is a failure in its own right, given the others.
  bool leave_standing(const Event& event) const {
    const Rule& rule = *event.rule;
    const bool timed = event.seen->time && first_time_;
    const Seconds delay = timed ? *event.seen->time - *first_time_ : 0s;
    const bool came_first = delay < -kClockTie;
    const bool was_waiting = waiting_pods_.contains(event.pod);
    if (rule.is(Trait::removal)) {
      if (!any_) return !rule.is(Trait::needs_failure);
      const bool tie = delay <= kClockTie && removed_pods_.size() == 1 && any_waited_ && !(timed && first_was_timeout_);
      return came_first || (tie && !was_waiting);
    }
    if (rule.is(Trait::needs_failure)) return any_;
    if (event.source == Event::Source::kernel) {
      // Other pods share the node, and its kernel's complaint may be about one of those.
      return any_ && (rule.weight >= kNodeFaultWeight || !was_waiting);
    }
    if (event.source == Event::Source::pod_status) {
      if (rule.weight < kWaitingWeight || came_first) return true;
      // Kubernetes dates the loss of a node by when it noticed, which may be after the peers have timed out.
      if (event.pod->state->outcome == PodOutcome::node_lost && !any_own_fault_) return !was_waiting;
      if (rule.weight >= kRootWeight) return delay <= kLauncherGrace;
      return delay <= kClockTie && !was_waiting;
    }
    return !echoes_removal(event);
  }

 private:
  // A launcher reports the signal that its pod's removal sent it.
  bool echoes_removal(const Event& event) const {
    return removed_pods_.contains(event.pod) && event.rule->reason == reasons::kProcessKilled;
  }

  std::unordered_set<const Pod*> removed_pods_;
  std::unordered_set<const Pod*> waiting_pods_;
  bool any_ = false;
  bool any_waited_ = false;
  bool any_own_fault_ = false;
  std::optional<WallTime> first_time_;
  bool first_was_timeout_ = false;
};

void demote_teardown_in_pod(PodEvents events) {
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
  bool step_ended = false;
  const Event* transport_error = nullptr;
  for (Event& event : events) {
    if (!event.is_active_failure() || event.source == Event::Source::kernel) continue;
    // A scheduler kills the tasks that are left once one has failed.
    if (event.rule->is(Trait::final) && !event.field(field::kScheduler).empty() && std::exchange(step_ended, true) &&
        event.rule->reason == reasons::kProcessKilled && event.rule->weight < kOwnFaultWeight) {
      event.relevance = Relevance::aftermath;
      continue;
    }
    const bool is_vague = event.rule->reason == reasons::kProcessCrashed || event.rule->is(Trait::vague);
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
      timed_out = timed_out || event.is_timeout();
    } else if (can_be_teardown(event)) {
      const bool whole_pod = event.source == Event::Source::pod_status && !event.seen->time;
      const bool was_waiting = event.rank ? waiting_ranks.contains(*event.rank) : timed_out || (whole_pod && waited);
      if (was_waiting || waiting_pids.contains(pid) || (event.is_exit() && stopped_pids.contains(pid))) {
        event.relevance = Relevance::aftermath;
      }
    }
  }
}

}  // namespace

void demote_teardown(Job& job) { for_each_pod(job, demote_teardown_in_pod); }

// A kernel that gives up waiting aborts itself, which CUDA reports as a launch failure.
void demote_self_aborts(Job& job) {
  const auto traps = [](const Event& event) { return event.is_active_failure() && event.rule->is(Trait::traps); };
  if (std::none_of(job.events.begin(), job.events.end(), traps)) return;
  for (Event& event : job.events) {
    if (event.is_active_failure() && event.rule->is(Trait::trapped)) event.relevance = Relevance::aftermath;
  }
}

// A time limit or a signal ends a job that has hung or broken, and is then not why it failed.
void demote_stops_after_trouble(Job& job) {
  // Thousands of pods may each print both, so each stop is compared with the first trouble of each rule only.
  std::map<const Rule*, const Event*> firsts;
  for (const Event& event : job.events) {
    if (!event.is_active_failure()) continue;
    const Event*& first = firsts.try_emplace(event.rule, &event).first->second;
    if (event.seen->time && event.seen->time < first->seen->time) first = &event;
  }
  for (Event& stop : job.events) {
    if (!stop.is_active_failure() || !stop.rule->is(Trait::stop) || stop.source != Event::Source::log) continue;
    if (std::any_of(firsts.begin(), firsts.end(),
                    [&](const auto& first) { return precedes_stop(*first.second, stop); }))
      stop.relevance = Relevance::aftermath;
  }
}

void demote_after_first_wait(Job& job) {
  Moment first_wait;
  bool timed_out = false;
  std::unordered_set<const Pod*> waiting;
  for (const Event& event : job.events) {
    if (!event.is_active_failure() || !event.rule->waited) continue;
    first_wait.include(*event.seen);
    timed_out = timed_out || event.is_timeout();
    waiting.insert(event.pod);
  }
  for (Event& event : job.events) {
    if (!event.is_active_failure() || event.rule->waited || event.rule->weight >= kRootWeight) continue;
    const Seconds delay = first_wait.until(*event.seen).value_or(0s);
    if (delay > (event.is_exit() ? kLauncherGrace : kClockTie) && !event.rule->text.empty()) {
      event.relevance = Relevance::aftermath;
    } else if (event.rule->is(Trait::signal) && (delay < -kClockTie || (!timed_out && !waiting.contains(event.pod)))) {
      event.weight = kWaitingWeight + 1;
    }
  }
}

// Controllers delete and kill a failed job's pods, so what the cluster did counts only if it came first.
void demote_cleanup(Job& job) {
  const OtherFailures others(job);
  for (Event& event : job.events) {
    if (!event.is_active_failure() || others.leave_standing(event)) continue;
    const bool came_of_them = others.any() && event.source != Event::Source::kernel;
    event.relevance = came_of_them ? Relevance::aftermath : Relevance::passed;
  }
}

}  // namespace whichrank::diagnosis
