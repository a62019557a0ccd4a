#include "lib/stall/sample_history.h"

#include <fmt/core.h>

#include <algorithm>

namespace whichrank::stall {

void SampleHistory::add(std::string sample, double asked_at) {
  if (samples_++ > 0 && sample != last_) {
    equal_ = 0;
    unchanged_since_ = asked_at;
  }
  ++equal_;
  last_ = std::move(sample);
  asked_at_ = asked_at;
}

std::optional<double> SampleHistory::held_for() const {
  return equal_ >= 2 ? std::optional(asked_at_ - unchanged_since_) : std::nullopt;
}

double SampleHistory::due(bool stalled) const {
  const double silence = asked_at_ - silent_since_;
  if (samples_ == 0) return silent_since_;
  if (samples_ == 1) return asked_at_ + std::clamp(silence / 2.5, 1.0, 30.0);  // about one step
  return asked_at_ + std::clamp(silence / 2, 2.0, stalled ? 30.0 : has_changed() ? 60.0 : 300.0);
}

std::string fingerprint(const Digest& reports) {
  std::string text;
  for (const FlightRecord& trace : reports.traces) {
    text += fmt::format("rank {} {}:", trace.rank, trace.newest.value_or(0));
    for (const GroupProgress& group : trace.groups) {
      text += fmt::format(" {} {} {} {};", group.group, group.enqueued, group.completed,
                          group.pending ? group.pending->sequence : -1);
    }
  }
  for (const RasSample& sample : reports.ras) {
    for (const RasSuspect& suspect : sample.suspects) {
      text += fmt::format("process {} {} {};", suspect.pid, suspect.address, suspect.operation);
    }
  }
  return text;
}

}  // namespace whichrank::stall
