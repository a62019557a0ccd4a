#include "lib/judge/incident.h"

#include <algorithm>

namespace whichrank::judge {

void Incident::begin(Phase phase, SteadyTime now) {
  phase_ = phase;
  since_ = now;
  first_move_.reset();
}

SteadyTime Incident::last_trouble(const JobFacts& facts) const {
  return std::max(since_, facts.died_at.value_or(since_));
}

void Incident::note_progress(const JobFacts& facts) {
  const SteadyTime counts_from = last_trouble(facts) + kFlushMargin;
  if (first_move_ < counts_from) first_move_.reset();
  if (!first_move_ && facts.moved_at >= counts_from) first_move_ = facts.moved_at;
}

bool Incident::has_gone_on(const JobFacts& facts, SteadyTime now) const {
  if (facts.needs_clearing) return facts.cleared;
  if (facts.succeeded || facts.cleared) return true;
  if (first_move_ && facts.moved_at >= *first_move_ + (facts.all_up ? kProgressSpan : kLongProgressSpan)) return true;
  if (!facts.all_up || facts.stopped) return false;
  const auto has_lasted = [&](std::optional<SteadyTime> from, Seconds span) {
    return from && now >= std::max(*from, last_trouble(facts)) + span;
  };
  // Pods that were up and Ready all through a stall show nothing by staying so.
  const auto is_news = [&](std::optional<SteadyTime> from) { return phase_ != Phase::stalled || from > since_; };
  return has_lasted(first_move_, kLongProgressSpan) ||
         (is_news(facts.ready_since) && has_lasted(facts.ready_since, kReadySpan)) ||
         (is_news(facts.restarted_at) && has_lasted(facts.restarted_at, kRunningSpan));
}

Phase Incident::next_phase(const JobFacts& facts, SteadyTime now) const {
  switch (phase_) {
    case Phase::running:
      if (facts.stopped) return Phase::ended;
      if (facts.failing) return Phase::collecting;
      return facts.succeeded ? Phase::ended : Phase::running;
    case Phase::stalled:
      if (facts.stopped) return Phase::ended;
      if (facts.failing) return Phase::collecting;
      if (has_gone_on(facts, now)) return Phase::recovered;
      return facts.succeeded ? Phase::ended : Phase::stalled;
    case Phase::collecting:
      if (facts.stopped) return Phase::ended;
      if (facts.died_at) return Phase::collecting;  // a death gets its verdict, however soon the job is back
      if (has_gone_on(facts, now)) return Phase::recovered;
      if (facts.failing) return Phase::collecting;
      return has_verdict_ ? Phase::stalled : Phase::running;
    case Phase::failed:
      return has_gone_on(facts, now) ? Phase::recovered : Phase::failed;
    case Phase::ended:
      if (has_verdict_) return has_gone_on(facts, now) ? Phase::recovered : Phase::ended;
      return facts.stopped || facts.succeeded ? Phase::ended : Phase::running;
    case Phase::recovered:
      break;
  }
  return Phase::recovered;
}

Phase Incident::advance(const JobFacts& facts, SteadyTime now) {
  note_progress(facts);
  const Phase next = next_phase(facts, now);
  if (next == phase_) return phase_;
  if (next == Phase::recovered) {
    next_epoch_ = first_move_.value_or(now);
    phase_ = next;
  } else {
    begin(next, now);
  }
  return phase_;
}

bool Incident::wants_verdict(const JobFacts& facts, SteadyTime now) const {
  if (phase_ != Phase::collecting) return phase_ == Phase::failed;
  // A transport's error in a job that still steps may be one that NCCL retried, so the next steps decide.
  return facts.died_at || !facts.moving || now >= since_ + kLongProgressSpan;
}

void Incident::on_failure_verdict() {
  phase_ = Phase::failed;
  has_verdict_ = true;
}

void Incident::on_stall_verdict(SteadyTime now) {
  if (phase_ != Phase::running) return;
  begin(Phase::stalled, now - kFlushMargin);  // nothing has exited, so nothing is being flushed
  has_verdict_ = true;
}

Phase phase_of_snapshot(const JobFacts& facts, SteadyTime failed_at, SteadyTime now) {
  Incident incident;
  JobFacts then = facts;
  then.moved_at.reset();
  if (incident.advance(then, failed_at) != Phase::collecting) return incident.phase();
  incident.on_failure_verdict();
  // Only the last progress is known, so take the job to have moved all the while.
  then.moved_at = std::min(facts.moved_at, std::optional(failed_at + kFlushMargin));
  incident.advance(then, then.moved_at.value_or(failed_at));
  return incident.advance(facts, now);
}

}  // namespace whichrank::judge
