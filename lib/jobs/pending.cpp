#include "lib/jobs/pending.h"

#include <fmt/core.h>

#include <algorithm>

#include "lib/base/text.h"

namespace whichrank::jobs {
namespace {

std::string pods_holding(std::size_t pods, double gpus) {
  return fmt::format("{} {:.0f} GPU{}", pods == 1 ? "1 pod holds" : fmt::format("{} pods hold", pods), gpus,
                     gpus == 1 ? "" : "s");
}

Cause cause_for(const Pod& pod) {
  const std::string describe =
      fmt::format("kubectl -n {} describe pod {}", shell_word(pod.state.kube_namespace), shell_word(pod.state.pod));
  if (pod.pending->cause == Pending::Cause::image) {
    return {.id = "image-not-pulled",
            .status = CauseStatus::confirmed,
            .why = "The kubelet cannot pull the pod's image.",
            .next = "Correct the image's name or the pull secret, or suspend the job to free its GPUs: " + describe};
  }
  return {.id = "not-scheduled",
          .status = CauseStatus::confirmed,
          .why = "The scheduler has found no node for the pod.",
          .next = "Make room for the pod, or suspend the job to free its GPUs: " + describe};
}

}  // namespace

std::optional<Verdict> pending_verdict(std::span<const Pod* const> gang, const GangFacts& facts, WallTime now) {
  if (facts.is_seen_working) return std::nullopt;
  std::vector<const Pod*> stuck;
  std::size_t holders = 0;
  double gpus = 0;
  for (const Pod* pod : gang) {
    if (pod->state.outcome == PodOutcome::succeeded) return std::nullopt;  // so the pods do not need each other
    if (pod->peer.finished || now - pod->scheduled_at.value_or(pod->created) < kPendingGrace) continue;
    if (pod->pending) {
      stuck.push_back(pod);
    } else if (!pod->state.node.empty() && pod->gpus > 0) {
      ++holders;
      gpus += pod->gpus;
    }
  }
  if (stuck.empty() || holders == 0) return std::nullopt;

  std::ranges::sort(stuck, {}, [](const Pod* pod) { return std::tie(pod->state.index, pod->state.pod); });
  const Pod& first = *stuck.front();
  const bool lacks_image = first.pending->cause == Pending::Cause::image;
  const std::string others = stuck.size() > 1 ? fmt::format(" and {} more", stuck.size() - 1) : "";
  Verdict verdict{
      .reason = reasons::kPeerPending,
      .owner = lacks_image ? Owner::config : Owner::unknown,
      .certainty = Certainty::proven_by(Proof::peer_cannot_start),
      .summary = fmt::format("Pod {}{} {}, while {} and can only wait. The {} says: {}", first.state.pod, others,
                             lacks_image ? "cannot pull an image" : "cannot be scheduled", pods_holding(holders, gpus),
                             lacks_image ? "kubelet" : "scheduler", first.pending->message),
      .causes = {cause_for(first)}};
  verdict.next = verdict.causes.front().next;
  for (const Pod* pod : stuck) verdict.culprits.push_back({.pod = pod->state.pod, .node = pod->state.node});
  return verdict;
}

}  // namespace whichrank::jobs
