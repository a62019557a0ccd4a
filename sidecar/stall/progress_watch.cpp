#include "sidecar/stall/progress_watch.h"

namespace whichrank::sidecar {
namespace {

constexpr Seconds kDirectiveDelay = 2s;  // by which the time of a step may be wrong, on its way to us
// Asking a job that moves for a dump can crash PyTorch 2.8 to 2.13, so a job with counters is asked only after this.
constexpr Seconds kSampleAfterLastCall = 30s;
constexpr Seconds kSleepBetweenSamples = 1s;

}  // namespace

void ProgressWatch::follow(const SamplingDirective& directive, bool is_failing, SteadyTime now) {
  const std::optional<SteadyTime> printed_at = directive.printed_at;
  const bool is_new_print = printed_at && (!job_printed_at_ || *printed_at > *job_printed_at_ + kDirectiveDelay);
  if (is_new_print) see_job_print(*printed_at, is_failing, now);
  const bool is_outdated = printed_at && progress_.printed_at > *printed_at + kDirectiveDelay;
  if (directive.sample && !is_outdated) directive_ = directive;
}

void ProgressWatch::step(const Facts& facts, SteadyTime now) {
  see_output(facts, now);
  const std::optional<SteadyTime> deadline = pace_.deadline();
  const bool is_quiet = facts.advances.training && facts.sees_output && deadline && now >= *deadline;
  progress_.quiet_since = is_quiet ? deadline : std::nullopt;

  const bool has_just_called = facts.called_at && now - *facts.called_at < kSampleAfterLastCall;
  const bool should_sample = can_sample_ && directive_.sample.value_or(false) && !facts.is_failing && !has_just_called;
  if (!should_sample) {
    sampler_.stop();
  } else if (!sampler_.is_sampling()) {
    sampler_.start(silent_since(now));
    sampling_since_ = now;
  }
  sampler_.step(directive_.stalled, now);
  if (progress_.changed_at != sampler_.changed_at()) {
    progress_.changed_at = sampler_.changed_at();
    ++progress_.moves;
  }

  const Urgent urgent{.is_quiet = is_quiet,
                      .is_held = held_for().has_value(),
                      .has_confirmed_dumps = sampler_.held_for().has_value(),
                      .lacks_source = sampler_.is_sampling() && !sampler_.has_source()};
  if (std::exchange(last_reported_, urgent) != urgent) ++urgent_changes_;
}

SteadyTime ProgressWatch::silent_since(SteadyTime now) const {
  return std::max({job_printed_at_, pace_.last_seen(), sampler_.changed_at()}).value_or(now);
}

void ProgressWatch::see_output(const Facts& facts, SteadyTime now) {
  using Gap = stall::Pace::Gap;
  if (std::exchange(advances_, facts.advances.count) == facts.advances.count) return;
  if (facts.is_backlog) return pace_.see(now, Gap::unknown);
  pace_.see(now, directive_.stalled ? Gap::stall : Gap::usual);
  if (!facts.advances.training) return;
  ++progress_.moves;
  progress_.printed_at = now;
  progress_.prints_evaluation = facts.advances.evaluating;
  directive_ = {};
  see_job_print(now, facts.is_failing, now);
}

void ProgressWatch::see_job_print(SteadyTime printed_at, bool is_failing, SteadyTime now) {
  job_printed_at_ = printed_at;
  ++job_prints_;
  sampler_.stop();
  if (can_sample_ && !is_failing) dumps_.forget_before(wall_now() - (now - printed_at) - kDirectiveDelay);
}

// Once the ranks have ended, a stall that had not become an alarm was a last pause.
std::optional<Seconds> ProgressWatch::held_for() const {
  return sampler_.has_lost_ranks() && !directive_.alarm ? std::nullopt : sampler_.held_for();
}

ProgressReport ProgressWatch::pod_progress() const {
  ProgressReport progress = progress_;
  progress.sampling = sampler_.is_sampling();
  progress.can_sample = progress.sampling ? sampler_.has_source() : can_sample_;
  progress.held_for = held_for();
  progress.sampled_at = sampler_.sampled_at();
  return progress;
}

ProgressReport ProgressWatch::job_progress() const {
  ProgressReport progress = pod_progress();
  progress.moves += job_prints_;
  progress.printed_at = job_printed_at_;
  // A pod that prints nothing knows of the job's silence only by being told to sample.
  if (progress.sampling && progress.quiet_since <= job_printed_at_) progress.quiet_since = sampling_since_;
  return progress;
}

std::optional<Seconds> ProgressWatch::max_sleep(SteadyTime now) const {
  if (sampler_.is_sampling()) return sampler_.is_waiting() || !held_for() ? 0s : kSleepBetweenSamples;
  const std::optional<SteadyTime> deadline = pace_.deadline();
  return deadline > now ? std::optional(*deadline - now) : std::nullopt;
}

}  // namespace whichrank::sidecar
