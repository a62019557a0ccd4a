#pragma once

#include <algorithm>

namespace whichrank {

// A token bucket, which starts full. Times are seconds on any steady clock.
class TokenBucket {
 public:
  TokenBucket(double per_second, double burst) : rate_(per_second), burst_(burst), left_(burst) {}

  bool has_some(double now) {
    left_ = std::min(burst_, left_ + std::max(now - refilled_, 0.0) * rate_);
    refilled_ = now;
    return left_ >= 1;
  }

  bool take(double now) {
    if (!has_some(now)) return false;
    --left_;
    return true;
  }

  bool is_full(double now) { return has_some(now) && left_ >= burst_; }

 private:
  double rate_;
  double burst_;
  double left_;
  double refilled_ = 0;
};

}  // namespace whichrank
