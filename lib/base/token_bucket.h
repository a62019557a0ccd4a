#pragma once

#include <algorithm>

#include "lib/base/clock.h"

namespace whichrank {

// A token bucket, which starts full.
class TokenBucket {
 public:
  TokenBucket(double per_second, double burst) : rate_(per_second), burst_(burst), left_(burst) {}

  bool has_some(SteadyTime now) {
    left_ = std::min(burst_, left_ + std::max((now - refilled_).count(), 0.0) * rate_);
    refilled_ = now;
    return left_ >= 1;
  }

  bool take(SteadyTime now) {
    if (!has_some(now)) return false;
    --left_;
    return true;
  }

  bool is_full(SteadyTime now) { return has_some(now) && left_ >= burst_; }

 private:
  double rate_;
  double burst_;
  double left_;
  SteadyTime refilled_;
};

}  // namespace whichrank
