#include "lib/stall/interval_estimator.h"

#include <algorithm>
#include <vector>

namespace whichrank::stall {
namespace {

constexpr std::size_t kGaps = 32;
constexpr Seconds kUnknownPatience = 10s;

// Use the second-longest interval, so that one checkpoint does not inflate the timeout.
Seconds patience_for(const std::deque<Seconds>& recent) {
  std::vector<Seconds> gaps(recent.begin(), recent.end());
  std::sort(gaps.begin(), gaps.end(), std::greater());
  const Seconds usual = gaps.empty() ? 0s : gaps[gaps.size() > 3 ? 1 : 0];
  return std::max<Seconds>(2 * usual + 250ms, gaps.size() < 2 ? kUnknownPatience : IntervalEstimator::kLeastPatience);
}

}  // namespace

void IntervalEstimator::beat(SteadyTime now, bool usual) {
  if (last_ && usual) gaps_.push_back(now - *last_);
  if (gaps_.size() > kGaps) gaps_.pop_front();
  last_ = now;
  patience_ = patience_for(gaps_);
}

std::optional<SteadyTime> IntervalEstimator::deadline() const {
  return last_ ? std::optional(*last_ + patience_) : std::nullopt;
}

}  // namespace whichrank::stall
