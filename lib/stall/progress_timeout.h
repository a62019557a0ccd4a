#pragma once

#include <cstdint>

#include "lib/base/clock.h"
#include "lib/stall/interval_estimator.h"

namespace whichrank::stall {

// Decides when a job has been silent for too long, from one pod's output and network traffic.
class ProgressTimeout {
 public:
  // The pod printed progress. A `stall` that this ends is no part of the job's rhythm, unless stalls are frequent.
  void see_progress(SteadyTime now, bool stall = false);

  // Progress that was printed at some time before now.
  void see_old_progress(SteadyTime now) { output_.beat(now, false); }

  void see_traffic(std::uint64_t bytes_so_far, SteadyTime now);

  // When the silence becomes, or became, unusual. Empty before any progress.
  std::optional<SteadyTime> deadline() const;

  // When the last sign of life was seen.
  std::optional<SteadyTime> since() const;

  std::optional<SteadyTime> last_traffic() const { return traffic_.last(); }

  // Traffic that flowed has stopped. Alone that means nothing.
  bool traffic_stopped(SteadyTime now) const { return traffic_.deadline() && now >= *traffic_.deadline(); }

 private:
  bool goes_by_traffic() const;

  IntervalEstimator output_;
  IntervalEstimator traffic_;
  std::deque<SteadyTime> stalls_;
  std::uint64_t bytes_ = 0;
  std::optional<SteadyTime> counted_at_;
  bool traffic_paused_ = false;
  int steady_intervals_ = 0;  // between printed steps, in a row, through which the traffic never paused
};

}  // namespace whichrank::stall
