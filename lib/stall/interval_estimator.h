#pragma once

#include <deque>
#include <optional>

namespace whichrank::stall {

// Learns how long a recurring signal may stay away.
class IntervalEstimator {
 public:
  static constexpr double kLeastPatience = 2.5;

  // The gap since the last beat is learned only if it was a usual one.
  void beat(double now, bool usual = true);

  std::optional<double> last() const { return last_; }

  // When the next beat is overdue. Empty before the first.
  std::optional<double> deadline() const;

 private:
  std::optional<double> last_;
  std::deque<double> gaps_;
  double patience_ = 0;
};

}  // namespace whichrank::stall
