#include "lib/host/ranks/arrival_log.h"

#include <algorithm>
#include <utility>

#include "lib/host/ranks/counter_rings.h"

namespace whichrank::host {
namespace {

using namespace counter_file;

constexpr std::size_t kKeptArrivals = 512;
constexpr std::size_t kReportedArrivals = 32;
constexpr std::size_t kRecentSteps = 40;
constexpr std::size_t kGapsCompared = 8;
constexpr std::size_t kMostUnsynchronisedSteps = 8;
// A call begins a step if it comes after a gap of this share of the recent steps' own, and of this length.
constexpr double kStepGapShare = 0.5;
constexpr std::uint64_t kShortestStepGapNs = 2'000'000;
// The longest gap of the last steps no longer counts after this many of its length.
constexpr std::uint64_t kGapMemory = 4;
constexpr std::uint64_t kLongestGapMemoryNs = 2'000'000'000;

}  // namespace

// Of the last gaps, the longest that is recent enough to be a step's, and no pause's.
std::uint64_t ArrivalLog::usual_gap_ns(std::uint64_t now_ns) const {
  std::uint64_t usual = 0;
  const std::size_t compared = std::min(arrivals_.size(), kGapsCompared);
  for (auto last = arrivals_.end() - static_cast<long>(compared); last != arrivals_.end(); ++last) {
    const std::uint64_t gap = last->gap_ns;
    if (now_ns < last->queued_ns + std::min(kGapMemory * gap, kLongestGapMemoryNs + gap)) usual = std::max(usual, gap);
  }
  return usual;
}

void ArrivalLog::add(const Communicator& counts, const Times& times, bool has_kernels) {
  const std::uint64_t end = has_kernels ? std::min(counts.started, counts.queued) : counts.queued;
  // The older half of the ring may have been overwritten since the counts were read.
  const std::uint64_t oldest = counts.queued - std::min<std::uint64_t>(counts.queued, kTimedCalls / 2);
  if (timed_ < oldest) last_ns_ = 0;
  for (timed_ = std::max(timed_, oldest); timed_ < end; ++timed_) {
    const std::uint64_t queued = times.queued[timed_ % kTimedCalls];
    const std::uint64_t started = has_kernels ? times.started[timed_ % kTimedCalls] : 0;
    const std::uint64_t before = std::exchange(last_ns_, std::max(queued, started));
    if (before == 0 || last_ns_ < before + kShortestStepGapNs) continue;
    const std::uint64_t gap = last_ns_ - before;
    if (static_cast<double>(gap) < kStepGapShare * static_cast<double>(usual_gap_ns(queued))) continue;
    arrivals_.push_back(
        {bounded(timed_), queued & ~Times::kAhead, started, gap, !has_kernels && (queued & Times::kAhead) != 0});
    if (arrivals_.size() > kKeptArrivals) arrivals_.pop_front();
  }
}

std::optional<Arrivals> ArrivalLog::report(WallTime at, Seconds span, std::uint64_t synchronised_ns) const {
  const double now_ns = unix_seconds(at) * 1e9;
  const auto microseconds_ago = [&](std::uint64_t ns) {
    return static_cast<std::int64_t>(std::clamp((now_ns - static_cast<double>(ns)) / 1e3, 0.0, 1e12));
  };
  std::vector<Arrival> recent;  // newest first
  for (auto arrival = arrivals_.rbegin(); arrival != arrivals_.rend(); ++arrival) {
    if (recent.size() >= kRecentSteps && microseconds_ago(arrival->queued_ns) > span.count() * 1e6) break;
    recent.push_back(*arrival);
  }
  if (recent.size() < 2 || synchronised_ns < recent[std::min(recent.size() - 1, kMostUnsynchronisedSteps)].queued_ns)
    return std::nullopt;
  std::vector<std::uint64_t> steps;
  for (std::size_t i = 1; i < recent.size(); ++i) {
    steps.push_back(std::max(recent[i - 1].queued_ns, recent[i - 1].started_ns) -
                    std::max(recent[i].queued_ns, recent[i].started_ns));
  }
  std::ranges::sort(steps);
  Arrivals arrivals{.step = Seconds(static_cast<double>(steps[steps.size() / 2]) / 1e9)};

  // By a hash of the call's number, every rank chooses the same ones.
  std::ranges::sort(recent, {}, [](const Arrival& a) { return scatter(a.call); });
  recent.resize(std::min(recent.size(), kReportedArrivals));
  for (const Arrival& arrival : recent) {
    if (arrival.is_ahead != 0) continue;
    arrivals.calls.push_back(arrival.call);
    arrivals.queued.push_back(microseconds_ago(arrival.queued_ns));
    if (arrival.started_ns != 0) arrivals.started.push_back(microseconds_ago(arrival.started_ns));
  }
  return arrivals.calls.empty() ? std::nullopt : std::optional(arrivals);
}

}  // namespace whichrank::host
