#pragma once

#include <deque>
#include <optional>

#include "lib/base/clock.h"

namespace whichrank::stall {

// Learns how long a recurring signal may stay away.
class IntervalEstimator {
 public:
  static constexpr Seconds kLeastPatience = 2.5s;

  // The gap since the last beat is learned only if it was a usual one.
  void beat(SteadyTime now, bool usual = true);

  std::optional<SteadyTime> last() const { return last_; }

  // When the next beat is overdue. Empty before the first.
  std::optional<SteadyTime> deadline() const;

 private:
  std::optional<SteadyTime> last_;
  std::deque<Seconds> gaps_;
  Seconds patience_{};
};

}  // namespace whichrank::stall
