#include "lib/stall/patience.h"

#include <algorithm>
#include <array>

namespace whichrank::stall {
namespace {

constexpr std::size_t kRecentGaps = 3;
constexpr double kHabitShare = 0.3;  // of the time since the first of them
constexpr double kGapMargin = 1.5;
constexpr Seconds kRunSlack = 1s;

}  // namespace

void Patience::on_gap(SteadyTime began, SteadyTime ended) {
  if (kGapMargin * (ended - began) < least_) return;
  gaps_.push_back({began, ended});
  if (gaps_.size() > kRecentGaps) gaps_.pop_front();
}

Seconds Patience::at(SteadyTime began) const {
  if (gaps_.size() < kRecentGaps) return least_;
  std::array<Seconds, kRecentGaps> lengths{};
  Seconds total{};
  Seconds longest_run{};
  for (std::size_t i = 0; i < kRecentGaps; ++i) {
    lengths.at(i) = gaps_[i].ended - gaps_[i].began;
    total += lengths.at(i);
    if (i > 0) longest_run = std::max(longest_run, gaps_[i].began - gaps_[i - 1].ended);
  }
  const bool is_habit =
      total >= kHabitShare * (began - gaps_.front().began) && began - gaps_.back().ended <= 2 * longest_run + kRunSlack;
  std::ranges::sort(lengths);
  return is_habit ? std::max(least_, kGapMargin * lengths[kRecentGaps / 2]) : least_;
}

}  // namespace whichrank::stall
