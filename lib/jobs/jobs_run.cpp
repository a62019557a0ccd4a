#include "lib/jobs/jobs_run.h"

#include <algorithm>
#include <ranges>

namespace whichrank::jobs {
namespace {

using std::chrono::days;

constexpr Seconds kLongestWatchDelay = 30s;
constexpr Seconds kJobRemembered = 24h;  // so that its retries on the node are not further jobs
constexpr days kDaysCounted{31};

}  // namespace

std::optional<std::int64_t> JobsRun::since(WallTime time) const {
  if (!counted_until) return std::nullopt;
  std::int64_t total = 0;
  for (const auto& [day, jobs] : by_day) {
    if (day >= std::chrono::floor<days>(time)) total += jobs;
  }
  return total;
}

void JobArrivals::see(std::uint64_t job, WallTime arrived_at, WallTime now) {
  if (now - swept_at_ > kCountInterval) {
    std::erase_if(jobs_, [&](const auto& entry) { return now - entry.second.last_seen > kJobRemembered; });
    swept_at_ = now;
  }
  Arrival& arrival = jobs_.try_emplace(job, Arrival{.at = arrived_at}).first->second;
  arrival.at = std::min(arrival.at, arrived_at);
  arrival.last_seen = now;
  newest_ = std::max(newest_, arrival.at);
}

void JobArrivals::count_into(JobsRun& stored, WallTime now) const {
  const WallTime until = std::chrono::floor<std::chrono::seconds>(now - kLongestWatchDelay);
  const WallTime counted = stored.counted_until.value_or(WallTime());
  if (newest_ <= counted || until - counted < kCountInterval) return;
  for (const Arrival& arrival : std::views::values(jobs_)) {
    if (arrival.at <= counted || arrival.at > until) continue;
    ++stored.by_day[std::chrono::floor<days>(arrival.at)];
    stored.counted_until = until;
  }
  std::erase_if(stored.by_day, [&](const auto& entry) { return now - entry.first > kDaysCounted; });
}

}  // namespace whichrank::jobs
