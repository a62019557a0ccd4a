#pragma once

#include "lib/base/clock.h"
#include "lib/stall/sample_history.h"
#include "sidecar/sources/dump_requests.h"

namespace whichrank::sidecar {

// Takes samples of a silent job from its flight recorders, and compares them.
class Sampler {
 public:
  Sampler(const std::string& pipes, Dumps& dumps, http::Metrics& metrics)
      : dumps_(dumps), requests_(pipes, dumps, metrics) {}

  void start(SteadyTime silent_since);
  void stop();
  void step(bool stalled, SteadyTime now);

  bool is_sampling() const { return silence_.has_value(); }
  bool is_waiting() const { return silence_ && silence_->asked_at; }
  bool has_source() const { return silence_ && silence_->ranks_listen; }

  // Ranks that were answering have all ended.
  bool has_lost_ranks() const { return silence_ && silence_->has_dumps && !silence_->ranks_listen; }

  // Seconds for which the job is known not to have moved.
  std::optional<Seconds> held_for() const { return silence_ ? silence_->history.held_for() : std::nullopt; }

  // When the newest sample that says so was asked for.
  std::optional<SteadyTime> sampled_at() const;

  // When samples last showed that it moves, in this or an earlier silence.
  std::optional<SteadyTime> changed_at() const { return changed_at_; }

  // Adds the dumps, if a second sample has confirmed them.
  void add_confirmed(Digest& digest) const;

  std::uint64_t version() const { return version_; }

 private:
  struct Silence {
    SteadyTime since;
    stall::SampleHistory history;
    std::optional<SteadyTime> asked_at;  // of the round that is open
    SteadyTime look_again_at{};
    bool ranks_listen = false;
    bool has_dumps = false;
    Digest dumps;
  };

  void take_sample(Silence& silence, const RankSet& unresponsive, SteadyTime now);

  Dumps& dumps_;
  DumpRequests requests_;
  std::optional<Silence> silence_;
  std::optional<SteadyTime> changed_at_;
  std::uint64_t version_ = 0;
};

}  // namespace whichrank::sidecar
