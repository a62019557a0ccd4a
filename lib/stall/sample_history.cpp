#include "lib/stall/sample_history.h"

#include <fmt/core.h>

#include <algorithm>

namespace whichrank::stall {
namespace {

constexpr double kSilenceInSteps = 2.5;  // when sampling begins, so the second sample is about one step later
constexpr Seconds kFirstInterval = 1s;
constexpr Seconds kShortestInterval = 2s;
// The longest intervals between samples, by what the last ones showed.
constexpr Seconds kStalledInterval = 30s;
constexpr Seconds kMovingInterval = 1min;
constexpr Seconds kIdleInterval = 5min;

}  // namespace

void SampleHistory::add(std::string sample, SteadyTime asked_at) {
  if (samples_++ > 0 && sample != last_) {
    equal_ = 0;
    unchanged_since_ = asked_at;
  }
  ++equal_;
  last_ = std::move(sample);
  asked_at_ = asked_at;
}

std::optional<Seconds> SampleHistory::held_for() const {
  return equal_ >= 2 ? std::optional(asked_at_ - unchanged_since_) : std::nullopt;
}

SteadyTime SampleHistory::due(bool stalled) const {
  const Seconds silence = asked_at_ - silent_since_;
  if (samples_ == 0) return silent_since_;
  if (samples_ == 1) return asked_at_ + std::clamp(silence / kSilenceInSteps, kFirstInterval, kStalledInterval);
  Seconds longest = has_changed() ? kMovingInterval : kIdleInterval;
  if (stalled) longest = kStalledInterval;
  return asked_at_ + std::clamp(silence / 2, kShortestInterval, longest);
}

std::string fingerprint(const Digest& reports) {
  std::string text;
  for (const FlightRecord& trace : reports.traces) {
    text += fmt::format("rank {} {}:", trace.rank, unix_seconds(trace.newest.value_or(WallTime())));
    for (const GroupProgress& group : trace.groups) {
      text += fmt::format(" {} {} {} {};", group.group, group.enqueued, group.completed,
                          group.pending ? group.pending->sequence : -1);
    }
  }
  return text;
}

}  // namespace whichrank::stall
