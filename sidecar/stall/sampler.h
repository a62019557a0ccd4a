#pragma once

#include "lib/base/clock.h"
#include "lib/stall/sample_history.h"
#include "sidecar/options.h"
#include "sidecar/sources/dump_requests.h"
#include "sidecar/sources/ras.h"

namespace whichrank::sidecar {

// Takes samples of a silent job, from its flight recorders and, if allowed, from RAS, and compares them.
class Sampler {
 public:
  Sampler(const Options& options, bool guided, Dumps& dumps, http::Metrics& metrics);

  void start(SteadyTime silent_since) { silence_ = Samples(silent_since); }
  void set_place(std::optional<int> place) { ras_.set_place(place); }
  void stop() { silence_.reset(); }
  void step(bool stalled, SteadyTime now);

  bool is_sampling() const { return silence_.has_value(); }
  bool is_waiting() const { return silence_ && (silence_->dumps_asked_at || silence_->ras_asked_at); }
  bool has_source() const { return silence_ && (silence_->ranks_listen || !silence_->ras.empty() || is_waiting()); }

  bool has_confirmed_dumps() const { return silence_ && silence_->dump_series.held_for(); }

  // Ranks that were answering have all ended.
  bool has_lost_ranks() const { return silence_ && silence_->has_dumps && !silence_->ranks_listen; }

  // Seconds for which the job is known not to have moved.
  std::optional<Seconds> held_for() const;

  // When the newest sample that says so was asked for.
  std::optional<SteadyTime> sampled_at() const;

  // When samples last showed that it moves, in this or an earlier silence.
  std::optional<SteadyTime> changed_at() const { return changed_at_; }

  // Adds the dumps and the RAS reports that a second sample has confirmed.
  void add_confirmed(Digest& digest) const;

  std::uint64_t revision() const { return revision_; }

 private:
  struct Samples {
    explicit Samples(SteadyTime began) : since(began), dump_series(began), ras_series(began) {}

    SteadyTime since;
    stall::SampleHistory dump_series;
    stall::SampleHistory ras_series;
    std::optional<SteadyTime> dumps_asked_at;
    std::optional<SteadyTime> ras_asked_at;
    SteadyTime look_again_at{};
    bool ranks_listen = false;
    bool has_dumps = false;
    Digest dumps;
    std::vector<Digest> ras;  // the last two
  };

  void sample_dumps(Samples& samples, bool stalled, SteadyTime now);
  void sample_ras(Samples& samples, bool stalled, SteadyTime now);
  std::optional<Seconds> held_by_ras() const;

  Dumps& dumps_;
  DumpRequests requests_;
  Ras ras_;
  std::optional<Samples> silence_;
  std::optional<SteadyTime> changed_at_;
  std::uint64_t revision_ = 0;
};

}  // namespace whichrank::sidecar
