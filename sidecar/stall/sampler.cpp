#include "sidecar/stall/sampler.h"

#include "lib/base/clock.h"

namespace whichrank::sidecar {
namespace {

constexpr Seconds kLookAgainSeconds = 5s;
constexpr int kLiveRasPatienceSeconds = 1;
constexpr int kPodsThatAskRas = 2;  // the first may be the frozen one

std::string live_ras_address(const Options& options) {
  return options.ras == RasPolicy::after_silence ? options.ras_address : "";
}

bool has_suspect(const Digest& report) { return !report.ras.empty() && !report.ras.front().suspects.empty(); }

// When the newest call in any of the dumps was queued. Nothing if that is not on this machine's clock.
std::optional<SteadyTime> newest_call_in(const Digest& dumps) {
  std::optional<WallTime> newest;
  for (const FlightRecord& trace : dumps.traces) newest = std::max(newest, trace.newest);
  const Now now = both_clocks();
  if (!newest || *newest > now.wall) return std::nullopt;
  return now.to_steady(*newest);
}

}  // namespace

Sampler::Sampler(const Options& options, bool guided, Dumps& dumps, http::Metrics& metrics)
    : dumps_(dumps),
      requests_(options.pipes, dumps, metrics),
      ras_(live_ras_address(options), kPodsThatAskRas, guided, metrics) {}

void Sampler::step(bool stalled, SteadyTime now) {
  if (!silence_) return;
  sample_dumps(*silence_, stalled, now);
  sample_ras(*silence_, stalled, now);
}

void Sampler::sample_dumps(Samples& samples, bool stalled, SteadyTime now) {
  if (samples.dumps_asked_at) {
    const std::optional<RankSet> unresponsive = requests_.end_round(now);
    if (!unresponsive) return;
    for (const int rank : unresponsive->ranks()) dumps_.forget(rank);
    samples.dumps = dumps_.report();
    samples.dumps.unresponsive = *unresponsive;
    if (!samples.has_dumps) {
      // The job may have worked without printing for most of the silence.
      const SteadyTime still_since = std::max(samples.since, newest_call_in(samples.dumps).value_or(samples.since));
      samples.dump_series = stall::SampleHistory(std::min(still_since, *samples.dumps_asked_at));
    }
    samples.has_dumps = true;
    samples.dump_series.add(stall::fingerprint(samples.dumps), *samples.dumps_asked_at);
    samples.dumps_asked_at.reset();
    if (samples.dump_series.has_changed()) changed_at_ = now;
    ++revision_;
  }
  if (now < std::max(samples.dump_series.due(stalled), samples.look_again_at)) return;
  const bool listen = requests_.begin_round(wall_now() - (now - samples.since), now);
  if (listen) samples.dumps_asked_at = now;
  if (!listen) samples.look_again_at = now + kLookAgainSeconds;
  if (samples.ranks_listen != listen) ++revision_;
  samples.ranks_listen = listen;
}

void Sampler::sample_ras(Samples& samples, bool stalled, SteadyTime now) {
  // An answer that nobody waits for is from an earlier silence.
  if (std::optional<Digest> report = ras_.take(); report && samples.ras_asked_at) {
    for (RasSample& sample : report->ras) {
      for (RasSuspect& suspect : sample.suspects) {
        // RAS calls a process dead once it has been silent for a minute, which a frozen one is too.
        if (suspect.state == RasSuspect::State::dead) suspect.state = RasSuspect::State::unresponsive;
      }
    }
    const bool had_suspect = !samples.ras.empty() && has_suspect(samples.ras.back());
    samples.ras_series.add(stall::fingerprint(*report), *samples.ras_asked_at);
    samples.ras_asked_at.reset();
    if (had_suspect && samples.ras_series.has_changed() && !report->ras.empty() && !samples.ranks_listen) {
      changed_at_ = now;
    }
    if (samples.ras.size() == 2) samples.ras.erase(samples.ras.begin());
    samples.ras.push_back(*std::move(report));
    ++revision_;
  }
  // Each question is a risk, so none is asked once the dumps can answer.
  const bool dumps_answer = samples.dump_series.held_for() || samples.dump_series.has_changed();
  if ((dumps_answer && !samples.dumps.traces.empty()) || ras_.is_asking() || now < samples.ras_series.due(stalled)) {
    return;
  }
  ras_.ask(kLiveRasPatienceSeconds);
  if (ras_.is_asking()) samples.ras_asked_at = now;
}

// RAS counts no send or receive, so equal reports with no suspect prove nothing, and moving dumps overrule it.
std::optional<Seconds> Sampler::held_by_ras() const {
  if (!silence_ || silence_->ras.empty() || !has_suspect(silence_->ras.back())) return std::nullopt;
  return silence_->ranks_listen && changed_at_ > silence_->since ? std::nullopt : silence_->ras_series.held_for();
}

std::optional<Seconds> Sampler::held_for() const {
  return silence_ ? std::max(silence_->dump_series.held_for(), held_by_ras()) : std::nullopt;
}

std::optional<SteadyTime> Sampler::sampled_at() const {
  if (!held_for()) return std::nullopt;
  return (silence_->dump_series.held_for() ? silence_->dump_series : silence_->ras_series).asked_at();
}

void Sampler::add_confirmed(Digest& digest) const {
  if (!silence_) return;
  if (silence_->dump_series.held_for()) {
    add_report(digest, silence_->dumps);
    digest.unresponsive = silence_->dumps.unresponsive;
  }
  if (held_by_ras()) {
    for (const Digest& report : silence_->ras) add_report(digest, report);
  }
  digest.traces_confirmed = held_for().has_value();
}

}  // namespace whichrank::sidecar
