#include "sidecar/sources/pod_reader.h"

#include "lib/base/daemon.h"

namespace whichrank::sidecar {
namespace {

constexpr Seconds kPollInterval = 0.25s;
constexpr Seconds kSamplingPollInterval = 0.1s;
constexpr Seconds kLongestQuietRead = 1s;  // a directive waits no longer for the next request
// How long the agent may wait for output. Files and dumps are not looked at meanwhile.
constexpr Seconds kLongPoll = 2s;
constexpr Seconds kIdleLongPoll = 8s;
constexpr Seconds kIdleAfter = 15s;

}  // namespace

PodReader::PodReader(const Options& options, const diagnosis::Catalogue& catalogue, const std::string& pod,
                     const diagnosis::DigesterOptions& digesting, http::Metrics& metrics)
    : collector_(options, catalogue, pod, digesting, metrics),
      dumps_(options.dumps, collector_.pod_began(), metrics),
      progress_(options.pipes, dumps_, metrics) {}

PodReading PodReader::read(const Request& request, const std::stop_token& stop) {
  follow(request);
  const SteadyTime end = steady_now() + kLongestQuietRead;
  while (sleep_for(next_poll_at_ - steady_now(), stop)) {
    poll(request, stop);
    if (has_changed() || next_poll_at_ >= end) break;
  }
  return update_reading();
}

PodReading PodReader::read_to_end(const Request& request, Seconds limit) {
  follow(request);
  collector_.finish(limit);
  dumps_.poll(true);
  watch_progress(request, true);
  reading_.report.is_last = true;
  return update_reading();
}

void PodReader::follow(const Request& request) {
  if (!request.reply) return;
  const std::optional<protocol::Epoch>& epoch = request.reply->epoch;
  if (epoch && epoch->id != reading_.report.epoch) {
    reading_.report.epoch = epoch->id;
    const WallTime began = both_clocks().to_wall(epoch->began);
    collector_.forget_before(began);
    dumps_.forget_before(began);
  }
  progress_.follow(request.reply->directive, request.is_failing, steady_now());
  // Sampling starts or stops now, and not after the next long poll.
  watch_progress(request, collector_.sees_output());
}

void PodReader::poll(const Request& request, const std::stop_token& stop) {
  const bool has_more = collector_.poll(max_sleep(steady_now()), stop);
  dumps_.poll();
  watch_progress(request, collector_.sees_output());
  is_caught_up_ = collector_.sees_output() && (is_caught_up_ || !has_more);
  const Seconds interval = progress_.sampler().is_waiting() ? kSamplingPollInterval : kPollInterval;
  next_poll_at_ = steady_now() + (has_more ? 0s : interval);
}

void PodReader::watch_progress(const Request& request, bool sees_output) {
  progress_.step({.advances = collector_.advances(),
                  .is_backlog = !is_caught_up_,
                  .sees_output = sees_output,
                  .is_failing = request.is_failing,
                  .called_at = request.called_at},
                 steady_now());
}

Seconds PodReader::max_sleep(SteadyTime now) const {
  if (has_changed()) return 0s;
  const bool is_idle = now - active_at_ > kIdleAfter && !dumps_.is_settling();
  const Seconds longest = is_idle ? kIdleLongPoll : kLongPoll;
  return std::min(progress_.max_sleep(now).value_or(longest), longest);
}

PodReader::InputVersions PodReader::input_versions() const {
  return {.log = collector_.version(), .dumps = dumps_.version(), .samples = progress_.sampler().version()};
}

bool PodReader::has_changed() const {
  return input_versions() != digested_versions_ || progress_.urgent_changes() != reading_.urgent_changes ||
         collector_.sees_output() != reading_.report.sees_output;
}

const PodReading& PodReader::update_reading() {
  if (has_changed()) active_at_ = steady_now();
  const bool is_sampling = progress_.sampler().is_sampling();
  if (std::exchange(digested_versions_, input_versions()) != input_versions()) {
    Digest digest = collector_.digest();
    // A dump that was asked for shows only a moment, until a second one agrees.
    if (is_sampling) progress_.sampler().add_confirmed(digest);
    if (!is_sampling) add_report(digest, dumps_.report());
    reading_.report.digest = std::make_shared<const Digest>(std::move(digest));
  }
  reading_.report.sees_output = collector_.sees_output();
  reading_.report.progress = progress_.pod_progress();
  reading_.job_progress = progress_.job_progress();
  reading_.preflight = collector_.preflight();
  reading_.is_caught_up = is_caught_up_;
  if (!is_sampling) reading_.dumps_version = dumps_.version();
  reading_.urgent_changes = progress_.urgent_changes();
  return reading_;
}

}  // namespace whichrank::sidecar
