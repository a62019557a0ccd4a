#include "sidecar/watch.h"

#include "lib/model/clock.h"

namespace whichrank::sidecar {
namespace {

constexpr double kTrafficSeconds = 1;
constexpr double kCheckInSeconds = 30;
constexpr double kDelaySeconds = 2;  // by which the time of a step may be wrong, on its way to us

}  // namespace

Watch::Watch(const Options& options, bool guided, Dumps& dumps, kube::Metrics& metrics)
    : guided_(guided),
      can_ask_(!options.pipes.empty() || options.ras == RasPolicy::after_silence),
      asks_for_dumps_(!options.pipes.empty()),
      alarm_seconds_(options.alarm_seconds),
      dumps_(dumps),
      sampler_(options, dumps, metrics) {}

void Watch::step(const Output& output, const std::optional<Guidance>& guidance, double now) {
  if (guidance) follow(*guidance, output.failed, now);
  see_output(output, now);
  if (can_ask_ && last_move()) see_traffic(now);

  const auto deadline = silence_.deadline();
  const bool quiet = output.advances.training && output.is_visible && deadline && now >= *deadline;
  pulse_.quiet_since = quiet ? deadline : std::nullopt;
  const bool wanted = can_ask_ && !output.failed && (guided_ ? guidance_.sample.value_or(false) : quiet);
  if (wanted && !sampler_.is_sampling()) {
    sampler_.start(guided_ ? job_printed_at_.value_or(now) : silence_.since().value_or(now));
  } else if (!wanted && sampler_.is_sampling()) {
    sampler_.stop();
    const bool traffic_resumed = !guided_ && !output.failed && output.is_visible;
    traffic_resumed ? stalls_.resume(now) : stalls_.abandon();
  }

  sampler_.step(is_stalled(), now);
  if (std::exchange(pulse_.changed_at, sampler_.changed_at()) != sampler_.changed_at()) {
    ++pulse_.moves;
    stalls_.resume(now);
  }
  notice_news();
}

void Watch::see_output(const Output& output, double now) {
  if (std::exchange(advances_, output.advances.count) == output.advances.count) return;
  if (output.is_backlog) return silence_.see_old_progress(now);
  silence_.see_progress(now, is_stalled());
  if (!output.advances.training) return;
  ++pulse_.moves;
  pulse_.printed_at = now;
  guidance_ = {};
  job_printed(now, output.failed, now);
}

void Watch::follow(const Guidance& guidance, bool failed, double now) {
  const bool moved =
      guidance.printed_at && (!job_printed_at_ || *guidance.printed_at > *job_printed_at_ + kDelaySeconds);
  if (moved) job_printed(*guidance.printed_at, failed, now);
  const bool is_outdated = guidance.printed_at && pulse_.printed_at > *guidance.printed_at + kDelaySeconds;
  if (guidance.sample && !is_outdated) guidance_ = guidance;
}

void Watch::job_printed(double at, bool failed, double now) {
  job_printed_at_ = at;
  sampler_.stop();
  stalls_.resume(now);
  if (asks_for_dumps_ && !failed) dumps_.forget_before(wall_seconds() - (now - at) - kDelaySeconds);
}

void Watch::see_traffic(double now) {
  if (now - traffic_read_at_ < kTrafficSeconds) return;
  traffic_read_at_ = now;
  silence_.see_traffic(traffic_.bytes(), now);
  // A pod that prints nothing would otherwise learn of the silence only from the answer to its next heartbeat.
  const bool stopped = silence_.traffic_stopped(now - kTrafficSeconds);
  if (!std::exchange(traffic_flowed_, !stopped) || !stopped || !guided_) return;
  if (checked_in_at_ && now - *checked_in_at_ < kCheckInSeconds) return;
  checked_in_at_ = now;
  ++news_;
}

std::optional<double> Watch::held_for() const {
  return (ended_ || sampler_.has_lost_ranks()) && !is_alarm() ? std::nullopt : sampler_.held_for();
}

void Watch::notice_news() {
  const std::array state{pulse_.quiet_since.has_value(), held_for().has_value(), sampler_.has_confirmed_dumps(),
                         sampler_.is_sampling() && !sampler_.has_source()};
  if (std::exchange(told_, state) != state) ++news_;
}

void Watch::conclude(const Verdict& verdict, double now) {
  const std::optional<double> held = held_for();
  if (held && verdict.failed()) return stalls_.hold(verdict.culprits, *held, now);
  stalls_.abandon();
}

Pulse Watch::pulse() const {
  Pulse pulse = pulse_;
  pulse.sampling = sampler_.is_sampling();
  pulse.can_sample = pulse.sampling ? sampler_.has_source() : can_ask_;
  pulse.held_for = held_for();
  pulse.sampled_at = sampler_.sampled_at();
  pulse.longest_pause = stalls_.longest_pause();
  return pulse;
}

double Watch::slack(double now) const {
  if (sampler_.is_sampling()) return sampler_.is_waiting() || !held_for() ? 0 : 1;
  const auto deadline = silence_.deadline();
  return deadline && *deadline > now ? *deadline - now : kCheckInSeconds;
}

}  // namespace whichrank::sidecar
