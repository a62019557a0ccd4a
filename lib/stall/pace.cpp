#include "lib/stall/pace.h"

#include <algorithm>
#include <vector>

namespace whichrank::stall {
namespace {

// So many stalls in so long are rare. Any further one is part of the job's pace.
constexpr std::size_t kMostRareStalls = 3;
constexpr Seconds kRareStallSpan = 10min;

// Long gaps are a habit if they take this share of the job's time, and the next one is not much later than usual.
constexpr double kHabitTimeShare = 0.3;
constexpr double kHabitSpacingMargin = 2;
constexpr Seconds kHabitSpacingJitter = 1s;

constexpr std::size_t kGapsToKnowPace = 2;
constexpr std::size_t kGapsToIgnoreLongest = 4;  // or a full window, if that is smaller

}  // namespace

void Pace::see(SteadyTime now, Gap gap) {
  const bool is_learned = gap == Gap::usual || (gap == Gap::stall && is_frequent_stall(now));
  if (last_seen_ && is_learned) learn_gap(*last_seen_, now);
  last_seen_ = now;
  patience_ = patience(now);
}

std::optional<SteadyTime> Pace::deadline() const {
  return last_seen_ ? std::optional(*last_seen_ + patience_) : std::nullopt;
}

void Pace::learn_gap(SteadyTime began, SteadyTime ended) {
  if (thresholds_.comes_in_bursts && thresholds_.margin * (ended - began) < thresholds_.least) return;
  gaps_.push_back({began, ended});
  if (gaps_.size() > thresholds_.window) gaps_.pop_front();
}

Seconds Pace::patience(SteadyTime began) const {
  if (thresholds_.comes_in_bursts && !is_habit(began)) return thresholds_.least;
  const Seconds while_unknown = gaps_.size() < kGapsToKnowPace ? thresholds_.least_while_unknown : 0s;
  return std::max({thresholds_.margin * usual_gap() + thresholds_.jitter, thresholds_.least, while_unknown});
}

bool Pace::is_frequent_stall(SteadyTime now) {
  std::erase_if(rare_stalls_, [&](SteadyTime ended) { return now - ended > kRareStallSpan; });
  if (rare_stalls_.size() >= kMostRareStalls) return true;
  rare_stalls_.push_back(now);
  return false;
}

bool Pace::is_habit(SteadyTime began) const {
  if (gaps_.size() < thresholds_.window) return false;
  Seconds total{};
  Seconds longest_spacing{};
  for (std::size_t i = 0; i < gaps_.size(); ++i) {
    total += gaps_[i].ended - gaps_[i].began;
    if (i > 0) longest_spacing = std::max(longest_spacing, gaps_[i].began - gaps_[i - 1].ended);
  }
  return total >= kHabitTimeShare * (began - gaps_.front().began) &&
         began - gaps_.back().ended <= kHabitSpacingMargin * longest_spacing + kHabitSpacingJitter;
}

Seconds Pace::usual_gap() const {
  if (gaps_.empty()) return 0s;
  std::vector<Seconds> lengths;
  lengths.reserve(gaps_.size());
  for (const Span& gap : gaps_) lengths.push_back(gap.ended - gap.began);
  std::ranges::sort(lengths, std::greater());
  const bool ignores_longest = lengths.size() >= std::min(kGapsToIgnoreLongest, thresholds_.window);
  return lengths.at(ignores_longest ? 1 : 0);
}

}  // namespace whichrank::stall
