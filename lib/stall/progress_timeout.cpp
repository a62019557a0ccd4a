#include "lib/stall/progress_timeout.h"

#include <algorithm>
#include <utility>

namespace whichrank::stall {
namespace {

constexpr double kBusyBytesPerSecond = 256 << 10;  // above logs, metrics and heartbeats
constexpr std::size_t kFrequentStalls = 3;
constexpr Seconds kStallMemorySeconds = 600s;

}  // namespace

void ProgressTimeout::see_progress(SteadyTime now, bool stall) {
  std::erase_if(stalls_, [&](SteadyTime at) { return now - at > kStallMemorySeconds; });
  const bool usual = !stall || stalls_.size() >= kFrequentStalls;
  if (!usual) stalls_.push_back(now);
  const bool paused = std::exchange(traffic_paused_, false) || traffic_stopped(now) || !traffic_.last();
  if (usual) steady_intervals_ = paused || !output_.last() ? 0 : std::min(steady_intervals_ + 1, 2);
  output_.beat(now, usual);
}

void ProgressTimeout::see_traffic(std::uint64_t bytes_so_far, SteadyTime now) {
  if (counted_at_ && bytes_so_far > bytes_ &&
      static_cast<double>(bytes_so_far - bytes_) >= kBusyBytesPerSecond * (now - *counted_at_).count()) {
    traffic_paused_ |= traffic_stopped(now);
    traffic_.beat(now);
  }
  bytes_ = bytes_so_far;
  counted_at_ = now;
}

// Traffic can only bring the deadline forward, for a job that prints seldom: it may be a neighbour's that goes on.
bool ProgressTimeout::goes_by_traffic() const {
  return steady_intervals_ >= 2 && traffic_.deadline() < output_.deadline();
}

std::optional<SteadyTime> ProgressTimeout::deadline() const {
  if (!goes_by_traffic()) return output_.deadline();
  return std::max(*traffic_.deadline(), *output_.last() + IntervalEstimator::kLeastPatience);
}

std::optional<SteadyTime> ProgressTimeout::since() const {
  return goes_by_traffic() ? std::max(traffic_.last(), output_.last()) : output_.last();
}

}  // namespace whichrank::stall
