#include "lib/stall/interval_estimator.h"

#include <algorithm>
#include <vector>

namespace whichrank::stall {
namespace {

constexpr std::size_t kGaps = 32;
constexpr double kUnknownPatience = 10;

// One long gap is a compile or a checkpoint. Two are the job's way.
double patience_for(const std::deque<double>& recent) {
  std::vector<double> gaps(recent.begin(), recent.end());
  std::sort(gaps.begin(), gaps.end(), std::greater());
  const double usual = gaps.empty() ? 0 : gaps[gaps.size() > 3 ? 1 : 0];
  return std::max(2 * usual + 0.25, gaps.size() < 2 ? kUnknownPatience : IntervalEstimator::kLeastPatience);
}

}  // namespace

void IntervalEstimator::beat(double now, bool usual) {
  if (last_ && usual) gaps_.push_back(now - *last_);
  if (gaps_.size() > kGaps) gaps_.pop_front();
  last_ = now;
  patience_ = patience_for(gaps_);
}

std::optional<double> IntervalEstimator::deadline() const {
  return last_ ? std::optional(*last_ + patience_) : std::nullopt;
}

}  // namespace whichrank::stall
