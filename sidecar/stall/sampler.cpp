#include "sidecar/stall/sampler.h"

#include "lib/base/clock.h"

namespace whichrank::sidecar {
namespace {

constexpr Seconds kPipeSearchInterval = 5s;  // while no rank listens

// When the newest call in any of the dumps was queued. Nothing if that is not on this machine's clock.
std::optional<SteadyTime> newest_call_in(const Digest& dumps) {
  std::optional<WallTime> newest;
  for (const FlightRecord& trace : dumps.traces) newest = std::max(newest, trace.newest);
  const Now now = both_clocks();
  if (!newest || *newest > now.wall) return std::nullopt;
  return now.to_steady(*newest);
}

}  // namespace

void Sampler::start(SteadyTime silent_since) {
  silence_ = Silence{.since = silent_since, .history = stall::SampleHistory(silent_since)};
  ++version_;
}

void Sampler::stop() {
  if (silence_) ++version_;
  silence_.reset();
}

void Sampler::step(bool stalled, SteadyTime now) {
  if (!silence_) return;
  Silence& silence = *silence_;
  if (silence.asked_at) {
    const std::optional<RankSet> unresponsive = requests_.end_round(now);
    if (!unresponsive) return;
    take_sample(silence, *unresponsive, now);
  }
  if (now < std::max(silence.history.due(stalled), silence.look_again_at)) return;
  const bool listen = requests_.begin_round(wall_now() - (now - silence.since), now);
  if (listen) silence.asked_at = now;
  if (!listen) silence.look_again_at = now + kPipeSearchInterval;
  if (silence.ranks_listen != listen) ++version_;
  silence.ranks_listen = listen;
}

void Sampler::take_sample(Silence& silence, const RankSet& unresponsive, SteadyTime now) {
  const SteadyTime asked_at = *std::exchange(silence.asked_at, std::nullopt);
  for (const int rank : unresponsive.ranks()) dumps_.forget(rank);
  silence.dumps = dumps_.report();
  silence.dumps.unresponsive = unresponsive;
  if (!silence.has_dumps) {
    // The job may have worked without printing for most of the silence.
    const SteadyTime still_since = std::max(silence.since, newest_call_in(silence.dumps).value_or(silence.since));
    silence.history = stall::SampleHistory(std::min(still_since, asked_at));
  }
  silence.has_dumps = true;
  silence.history.add(stall::fingerprint(silence.dumps), asked_at);
  if (silence.history.has_changed()) changed_at_ = now;
  ++version_;
}

std::optional<SteadyTime> Sampler::sampled_at() const {
  return held_for() ? std::optional(silence_->history.asked_at()) : std::nullopt;
}

void Sampler::add_confirmed(Digest& digest) const {
  if (!held_for()) return;
  add_report(digest, silence_->dumps);
  digest.unresponsive = silence_->dumps.unresponsive;
  digest.traces_confirmed = true;
}

}  // namespace whichrank::sidecar
