#include "operator/publish/incident_share.h"

#include <algorithm>
#include <ranges>

namespace whichrank::op {
namespace {

// Pods that end within this time of the last one were ended by what ended the first of them.
constexpr Seconds kEndingSpan = 2min;

const PodState& latest_state(const jobs::Pod& pod) {
  return pod.state_since_restart ? *pod.state_since_restart : pod.state;
}

// The latest time at which the pod is known to have held its GPUs.
WallTime released_at(const TrackedPod& tracked) {
  if (tracked.has_vanished) return tracked.seen_holding_at;
  return std::max(latest_state(*tracked.pod).ended_at.value_or(WallTime()), tracked.seen_holding_at);
}

Ending ending_of(const TrackedPod& tracked, WallTime at, const StopNotices& notices) {
  const jobs::Pod& pod = *tracked.pod;
  if (pod.past_deadline) return {"deadline", "kubelet", at};
  const PodOutcome outcome = latest_state(pod).outcome;
  if (outcome == PodOutcome::preempted) return {"preempted", "scheduler", at};
  if (outcome == PodOutcome::evicted || pod.drained) return {"evicted", "", at};
  if (outcome == PodOutcome::node_lost) return {"node-lost", "", at};
  if (jobs::is_failure(outcome) || !pod.deleting) {
    return {outcome == PodOutcome::succeeded ? "succeeded" : "failed", "", at};
  }
  return notices.of(pod, at).value_or(Ending{"deleted", "", at});
}

}  // namespace

bool Share::is_held() const {
  return std::ranges::any_of(holdings, [](const Holding& holding) { return !holding.until; });
}

double Share::gpu_seconds(WallTime from, WallTime until) const {
  double sum = 0;
  for (const Holding& holding : holdings) {
    const Seconds held = std::min(holding.until.value_or(until), until) - std::max(holding.from, from);
    sum += holding.gpus * std::max(held.count(), 0.0);
  }
  return sum;
}

void Share::cut_at(WallTime recovered) {
  recovered = whole_seconds(recovered);
  if (is_held()) ending = {"recovered", "", recovered};
  for (Holding& holding : holdings) holding.until = std::min(holding.until.value_or(recovered), recovered);
}

Share share_of(TrackedPods& pods, WallTime began, const StopNotices& notices, WallTime now) {
  const bool uses_gpus = std::ranges::any_of(pods, [](const auto& entry) { return entry.second.pod->gpus > 0; });
  Share share;
  std::vector<std::pair<WallTime, const TrackedPod*>> ended;
  for (TrackedPod& tracked : std::views::values(pods)) {
    const jobs::Pod& pod = *tracked.pod;
    if (pod.state.node.empty()) continue;
    const WallTime from = whole_seconds(std::max(began, pod.scheduled_at.value_or(pod.created)));
    Holding holding{.gpus = pod.gpus, .from = from};
    if (pod.peer.finished) {
      holding.until = whole_seconds(std::min(released_at(tracked), now));
      share.is_lower_bound |= tracked.has_vanished && tracked.seen_holding_at == WallTime();
      ended.emplace_back(std::max(*holding.until, from), &tracked);
    } else {
      tracked.seen_holding_at = now;
    }
    // A launcher that outlives its workers keeps no incident open.
    if (pod.gpus > 0 || !uses_gpus) share.holdings.push_back(holding);
  }
  if (ended.empty()) return share;

  const WallTime last = std::ranges::max(std::views::keys(ended));
  std::erase_if(ended, [&](const auto& end) { return end.first < last - kEndingSpan; });
  // Success explains no other pod's end. Within one second, a failure is what a deletion follows.
  const auto [at, first] = std::ranges::min(ended, {}, [](const auto& end) {
    const jobs::Pod& pod = *end.second->pod;
    return std::tuple(pod.state.outcome == PodOutcome::succeeded && !pod.deleting, end.first, pod.deleting);
  });
  share.ending = ending_of(*first, at, notices);
  share.ending->at = last;
  return share;
}

}  // namespace whichrank::op
