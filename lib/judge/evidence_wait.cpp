#include "lib/judge/evidence_wait.h"

#include <algorithm>

namespace whichrank::judge {
namespace {

constexpr Seconds kFindLeaderTime = 20s;  // sidecars back off while nobody leads

}  // namespace

bool EvidenceWait::is_fresh(const PodView& view) const {
  const std::optional<PodReport>& report = view.evidence.report;
  if (!report) return false;
  if (report->is_last || view.logged) return true;
  if (evidence.is_final) return !view.is_silent;
  return report->sees_output && incident.is_failing() && view.evidence.heard_at >= incident.since() + kSettleTime;
}

bool EvidenceWait::is_over(PodSpan pods) const {
  SteadyTime waiting_since = incident.since();
  if (evidence.listening_since) waiting_since = std::max(waiting_since, *evidence.listening_since + kFindLeaderTime);
  if (now - waiting_since >= 2 * kSettleTime + evidence.heartbeat + 1s) return true;
  const auto is_blocked = [](const PodView* view) { return view->state->outcome == PodOutcome::blocked; };
  if (std::ranges::any_of(pods, is_blocked)) return true;
  // A pod's first word of a failure may come before the last of its ranks has timed out.
  if (now - incident.since() < kSettleTime) return false;
  return std::ranges::all_of(pods, [&](const PodView* view) {
    // A sidecar reports before its pod ends, but the agent can do so only afterwards.
    const bool has_died = view->state->exit_code && jobs::is_failure(view->state->outcome);
    const bool owes_last_report = view->pod().is_watched_by_agent && (has_died || view->evidence.heard_at);
    return is_fresh(*view) || !(view->is_running() || owes_last_report);
  });
}

}  // namespace whichrank::judge
