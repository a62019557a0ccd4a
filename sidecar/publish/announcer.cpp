#include "sidecar/publish/announcer.h"

#include <algorithm>

namespace whichrank::sidecar {
namespace {

constexpr Seconds kBurstTime = 1s;  // one failure's lines come in a burst

}  // namespace

Announcer::Headline Announcer::headline_of(const Snapshot& snapshot) {
  const judge::JobStatus& status = snapshot.status;
  const judge::PodReport& report = snapshot.pod.report;
  Headline headline{.straggler = status.slowdown ? status.slowdown->summary : "",
                    .ras_reports = report.digest->ras.size(),
                    .dumps_version = snapshot.pod.dumps_version,
                    .is_failing = status.is_failing(),
                    .has_preflight = snapshot.pod.preflight != nullptr,
                    .sees_output = report.sees_output,
                    .has_moved = report.progress.moves > 0};
  if (const Verdict* verdict = status.verdict()) {
    headline.verdict = heading_of(*verdict) + verdict->summary + verdict->waiting_code;
    headline.kind = verdict->kind;
  }
  if (status.is_failing()) {
    const auto is_error = [](const Observation& observation) { return observation.weight > 0; };
    headline.errors = std::ranges::count_if(report.digest->observations, is_error);
  }
  return headline;
}

bool Announcer::is_due(const Snapshot& snapshot, SteadyTime now) {
  Headline headline = headline_of(snapshot);
  const bool is_stall = headline.kind && !headline.is_failing;
  if (headline != last_reported_ && !due_at_) due_at_ = now + kBurstTime;
  last_reported_ = std::move(headline);

  const bool is_urgent = std::exchange(urgent_changes_, snapshot.pod.urgent_changes) != snapshot.pod.urgent_changes;
  if (!is_urgent && !(due_at_ && (is_stall || now >= *due_at_))) return false;
  due_at_.reset();
  return true;
}

}  // namespace whichrank::sidecar
