#pragma once

#include <algorithm>

#include "lib/base/clock.h"

namespace whichrank::op {

// When a write that has failed may be tried again: after a second, and twice as long each time.
class Backoff {
 public:
  static constexpr Seconds kFirstDelay = 1s;
  static constexpr Seconds kLongestDelay = 2min;

  void delay(SteadyTime now) {
    delay_ = std::clamp(2 * delay_, kFirstDelay, kLongestDelay);
    due_at_ = now + delay_;
  }
  SteadyTime due_at() const { return due_at_; }

 private:
  Seconds delay_{};
  SteadyTime due_at_;
};

}  // namespace whichrank::op
