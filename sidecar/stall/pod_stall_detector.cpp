#include "sidecar/stall/pod_stall_detector.h"

#include "lib/base/clock.h"
#include "lib/stall/alarm_due.h"

namespace whichrank::sidecar {
namespace {

constexpr Seconds kTrafficSeconds = 1s;
constexpr Seconds kCheckInSeconds = 30s;
constexpr Seconds kDelaySeconds = 2s;  // by which the time of a step may be wrong, on its way to us
// Asking a job that moves for a dump can crash PyTorch 2.8 to 2.13, so a job with counters is asked only after this.
constexpr Seconds kSampleAfterLastCall = 30s;

}  // namespace

PodStallDetector::PodStallDetector(const Options& options, bool guided, Dumps& dumps, http::Metrics& metrics)
    : guided_(guided),
      can_ask_(!options.pipes.empty() || options.ras == RasPolicy::after_silence),
      asks_for_dumps_(!options.pipes.empty()),
      samples_before_alarm_(options.samples_before_alarm),
      alarm_seconds_(options.alarm_seconds),
      dumps_(dumps),
      sampler_(options, guided, dumps, metrics) {}

void PodStallDetector::step(const Output& output, const std::optional<SamplingDirective>& directive, SteadyTime now) {
  if (directive) follow(*directive, output.failed, now);
  see_output(output, now);
  if (can_ask_ && last_move()) see_traffic(now);

  const auto deadline = timeout_.deadline();
  const bool quiet = output.advances.training && output.is_visible && deadline && now >= *deadline;
  progress_.quiet_since = quiet ? deadline : std::nullopt;
  const bool counters_suffice = called_at_ && now - *called_at_ < kSampleAfterLastCall;
  const bool is_time = guided_ ? directive_.sample.value_or(false) : quiet && may_ask_alone(now);
  const bool wanted = can_ask_ && !output.failed && !counters_suffice && is_time;
  if (wanted && !sampler_.is_sampling()) {
    sampler_.start(guided_ ? job_printed_at_.value_or(now) : silent_since(now));
  } else if (!wanted && sampler_.is_sampling()) {
    sampler_.stop();
    const bool traffic_resumed = !guided_ && !output.failed && output.is_visible;
    if (traffic_resumed) stalls_.resume(now);
    stalls_.abandon();
  }

  sampler_.step(is_stalled(), now);
  if (progress_.changed_at != sampler_.changed_at()) {
    progress_.changed_at = sampler_.changed_at();
    ++progress_.moves;
    stalls_.resume(now);
  }
  notice_news();
}

SteadyTime PodStallDetector::silent_since(SteadyTime now) const {
  return std::max(timeout_.since(), sampler_.changed_at()).value_or(now);
}

bool PodStallDetector::may_ask_alone(SteadyTime now) const {
  return samples_before_alarm_ || stall::is_alarm_due(stalls_, now - silent_since(now), alarm_seconds_);
}

void PodStallDetector::see_output(const Output& output, SteadyTime now) {
  if (advances_ == output.advances.count) return;
  advances_ = output.advances.count;
  if (output.is_backlog) return timeout_.see_old_progress(now);
  // Nothing was asked in this silence, so it may have been a checkpoint, and the next may take a little longer.
  const bool was_unsampled = !guided_ && can_ask_ && progress_.quiet_since && !sampler_.is_sampling();
  if (was_unsampled) stalls_.learn_pause(now - silent_since(now));
  timeout_.see_progress(now, is_stalled());
  if (!output.advances.training) return;
  ++progress_.moves;
  progress_.printed_at = now;
  directive_ = {};
  job_printed(now, output.failed, now);
}

void PodStallDetector::follow(const SamplingDirective& directive, bool failed, SteadyTime now) {
  const bool moved =
      directive.printed_at && (!job_printed_at_ || *directive.printed_at > *job_printed_at_ + kDelaySeconds);
  if (moved) job_printed(*directive.printed_at, failed, now);
  const bool is_outdated = directive.printed_at && progress_.printed_at > *directive.printed_at + kDelaySeconds;
  if (directive.sample && !is_outdated) directive_ = directive;
}

void PodStallDetector::job_printed(SteadyTime at, bool failed, SteadyTime now) {
  job_printed_at_ = at;
  sampler_.stop();
  stalls_.resume(now);
  if (asks_for_dumps_ && !failed) dumps_.forget_before(wall_now() - (now - at) - kDelaySeconds);
}

void PodStallDetector::see_traffic(SteadyTime now) {
  if (now - traffic_read_at_ < kTrafficSeconds) return;
  traffic_read_at_ = now;
  timeout_.see_traffic(traffic_.bytes(), now);
  // A pod that prints nothing would otherwise learn of the silence only from the answer to its next heartbeat.
  const bool stopped = timeout_.traffic_stopped(now - kTrafficSeconds);
  const bool has_just_stopped = stopped && traffic_flowed_;
  traffic_flowed_ = !stopped;
  if (!has_just_stopped || !guided_) return;
  if (checked_in_at_ && now - *checked_in_at_ < kCheckInSeconds) return;
  checked_in_at_ = now;
  ++news_;
}

std::optional<Seconds> PodStallDetector::held_for() const {
  return (ended_ || sampler_.has_lost_ranks()) && !is_alarm() ? std::nullopt : sampler_.held_for();
}

void PodStallDetector::notice_news() {
  const std::array state{progress_.quiet_since.has_value(), held_for().has_value(), sampler_.has_confirmed_dumps(),
                         sampler_.is_sampling() && !sampler_.has_source()};
  if (told_ != state) ++news_;
  told_ = state;
}

void PodStallDetector::conclude(const Verdict& verdict, SteadyTime now) {
  const std::optional<Seconds> held = held_for();
  if (held && verdict.failed()) return stalls_.hold(verdict.culprits, *held, now);
  stalls_.abandon();
}

ProgressReport PodStallDetector::progress() const {
  ProgressReport progress = progress_;
  progress.sampling = sampler_.is_sampling();
  progress.can_sample = progress.sampling ? sampler_.has_source() : can_ask_;
  progress.held_for = held_for();
  progress.sampled_at = sampler_.sampled_at();
  progress.longest_pause = stalls_.longest_pause();
  return progress;
}

Seconds PodStallDetector::slack(SteadyTime now) const {
  if (sampler_.is_sampling()) return sampler_.is_waiting() || !held_for() ? 0s : 1s;
  const auto deadline = timeout_.deadline();
  return deadline && *deadline > now ? *deadline - now : kCheckInSeconds;
}

}  // namespace whichrank::sidecar
