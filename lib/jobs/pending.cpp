#include "lib/jobs/pending.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>

#include "lib/base/text.h"
#include "lib/jobs/kinds.h"

namespace whichrank::jobs {
namespace {

// Controllers retry a refused pod at least every 1,000 s, so an older refusal has been overcome or given up.
constexpr Seconds kRefusalLifetime = 20min;

// What torchrun, Lightning and PyTorch print as they begin to wait for the other pods, in lower case.
constexpr std::array kRendezvousWords = {"rendezvous", "initializing distributed:", "waiting in store based barrier"};

struct PendingWords {
  const char* what;
  const char* speaker;
  Owner owner;
  const char* cause;
  const char* why;
  const char* next;
};

PendingWords words_for(Pending::Cause cause) {
  constexpr const char* kNotStarted = "pod-not-started";
  switch (cause) {
    case Pending::Cause::scheduler:
      return {"cannot be scheduled",
              "scheduler",
              Owner::unknown,
              "not-scheduled",
              "The scheduler has found no node for the pod.",
              "Make room for the pod"};
    case Pending::Cause::image:
      return {"cannot pull an image",
              "kubelet",
              Owner::config,
              "image-not-pulled",
              "The kubelet cannot pull the pod's image.",
              "Correct the image's name or the pull secret"};
    case Pending::Cause::sandbox:
      return {"still lacks a volume, a device or its network",
              "kubelet",
              Owner::unknown,
              kNotStarted,
              "The kubelet has not set the pod up. A missing Secret, ConfigMap or claim is the usual reason.",
              "Provide what the pod's Events ask for"};
    case Pending::Cause::init_container:
      return {"cannot get past an init container",
              "kubelet",
              Owner::unknown,
              kNotStarted,
              "One of the pod's init containers fails.",
              "Read that container's log"};
    case Pending::Cause::kubelet:
      return {"cannot start",
              "kubelet",
              Owner::unknown,
              kNotStarted,
              "The kubelet cannot start one of the pod's containers.",
              "Correct what the kubelet names"};
    case Pending::Cause::slow:
      break;
  }
  return {"has not started",
          "kubelet",
          Owner::unknown,
          kNotStarted,
          "The pod is still pulling an image, or running an init container.",
          "See what the pod is busy with"};
}

bool is_held_up(const Pod& pod) { return pod.pending && pod.pending->cause != Pending::Cause::slow; }

bool is_overdue(const Pod& pod, WallTime now) {
  const Seconds grace = is_held_up(pod) ? kPendingGrace : pod.alarm_seconds.value_or(kSlowStartGrace);
  return now - std::max(pod.pending->since, pod.created) >= std::max(grace, kPendingGrace);
}

// A refusal that was not repeated after the newest pod's creation may have been of that very pod.
bool still_refuses(std::span<const Pod* const> gang, const std::optional<Refusal>& refusal, WallTime now) {
  return refusal && now - refusal->last_at <= kRefusalLifetime &&
         std::ranges::all_of(gang, [&](const Pod* pod) { return pod->created < refusal->last_at; });
}

// How well it is shown that the running pods cannot go on without the missing one.
enum class Need { none, likely, seen };

Need need_for_peers(std::span<const Pod* const> gang, const GangFacts& facts) {
  const auto has_succeeded = [](const Pod* pod) {
    return pod->state.outcome == PodOutcome::succeeded && !pod->deleting;
  };
  if (gang.empty() || facts.is_seen_working || std::ranges::any_of(gang, has_succeeded)) return Need::none;
  const JobRef& job = gang.front()->job;
  if (job.workload.is_independent && (job.workload_declared || !facts.spans_pods)) return Need::none;
  const bool by_spec = std::ranges::any_of(gang, [](const Pod* pod) { return pod->job.needs_all_pods; });
  // Ray adds workers for other tasks than those that run, so even ranks that wait may not wait for this pod.
  if (kind_of(job).adds_unneeded_pods && !by_spec) return facts.is_seen_waiting ? Need::likely : Need::none;
  if (facts.is_seen_waiting) return Need::seen;
  return by_spec || facts.spans_pods ? Need::likely : Need::none;
}

// "2 pods hold 16 GPUs"; empty if none has for kPendingGrace. A pod that is slow to start may be waiting for a peer in
// an init container, so it counts unless it is itself the one that is waited for.
std::string pods_holding(std::span<const Pod* const> gang, bool counts_slow_pods, WallTime now) {
  int pods = 0;
  double gpus = 0;
  for (const Pod* pod : gang) {
    if (pod->peer.finished || pod->state.node.empty() || pod->gpus == 0) continue;
    if (is_held_up(*pod) || (pod->pending && !counts_slow_pods)) continue;
    if (now - pod->scheduled_at.value_or(pod->created) < kPendingGrace) continue;
    // Pods that are all slow start a little apart, which is no fault.
    if (!counts_slow_pods && pod->up_since > now - kPendingGrace) continue;
    ++pods;
    gpus += pod->gpus;
  }
  if (pods == 0) return "";
  return fmt::format("{} {:.0f} GPU{}", pods == 1 ? "1 pod holds" : fmt::format("{} pods hold", pods), gpus,
                     gpus == 1 ? "" : "s");
}

Verdict peer_pending(Owner owner, bool is_proven, std::string summary, Cause cause) {
  return {.reason = reasons::kPeerPending,
          .owner = owner,
          .certainty = is_proven ? Certainty::proven_by(Proof::peer_cannot_start) : Certainty::likely,
          .summary = std::move(summary),
          .next = cause.next,
          .causes = {cause}};
}

Verdict verdict_on_pods(std::vector<const Pod*> stuck, const std::string& holding, Need need) {
  std::ranges::sort(stuck, {}, [](const Pod* pod) { return std::tie(pod->state.index, pod->state.pod); });
  const Pod& first = *stuck.front();
  const Pending& pending = *first.pending;
  const PendingWords words = words_for(pending.cause);
  const std::string others = stuck.size() > 1 ? fmt::format(" and {} more", stuck.size() - 1) : "";
  std::string summary =
      fmt::format("Pod {}{} {}, while {} and can only wait.", first.state.pod, others, words.what, holding);
  if (!pending.message.empty()) summary += fmt::format(" The {} says: {}", words.speaker, pending.message);
  const std::string next = fmt::format("{}, or suspend the job to free its GPUs: kubectl -n {} describe pod {}",
                                       words.next, shell_word(first.state.kube_namespace), shell_word(first.state.pod));
  // Proof also needs the cluster's own word on what stops the pod.
  const bool cluster_says_why = is_held_up(first) && !pending.message.empty();
  const CauseStatus status = cluster_says_why ? CauseStatus::confirmed : CauseStatus::possible;
  Verdict verdict = peer_pending(words.owner, need == Need::seen && cluster_says_why, summary,
                                 {.id = words.cause, .status = status, .why = words.why, .next = next});
  for (const Pod* pod : stuck) verdict.culprits.push_back({.pod = pod->state.pod, .node = pod->state.node});
  return verdict;
}

Verdict verdict_on_refusal(const Refusal& refusal, const Pod& peer, const std::string& holding, Need need) {
  return peer_pending(
      Owner::config, need == Need::seen,
      fmt::format("A pod of the job cannot be created, while {} and can only wait. Its controller says: {}", holding,
                  refusal.message),
      {.id = "pod-refused",
       .status = CauseStatus::confirmed,
       .why = "The API server refuses one of the job's pods, as for a quota, a LimitRange or an admission policy.",
       .next = fmt::format("Make the pod fit what refuses it, or suspend the job to free its GPUs: "
                           "kubectl -n {} get events --field-selector type=Warning",
                           shell_word(peer.state.kube_namespace))});
}

}  // namespace

bool ends_in_rendezvous(const Digest& digest) {
  if (digest.last_lines.empty()) return false;
  std::string line = digest.last_lines.back();
  std::ranges::transform(line, line.begin(), [](unsigned char c) { return std::tolower(c); });
  if (line.find("complete") != std::string::npos) return false;
  return std::ranges::any_of(kRendezvousWords,
                             [&](const char* words) { return line.find(words) != std::string::npos; });
}

bool lacks_a_peer(std::span<const Pod* const> gang, const std::optional<Refusal>& refusal, WallTime now) {
  const auto is_starting = [](const Pod* pod) { return pod->pending && !pod->peer.finished; };
  return std::ranges::any_of(gang, is_starting) || still_refuses(gang, refusal, now);
}

std::optional<Verdict> pending_verdict(std::span<const Pod* const> gang, const GangFacts& facts, WallTime now) {
  if (!lacks_a_peer(gang, facts.refusal, now)) return std::nullopt;
  const Need need = need_for_peers(gang, facts);
  if (need == Need::none) return std::nullopt;

  std::vector<const Pod*> held_up;
  std::vector<const Pod*> slow;
  for (const Pod* pod : gang) {
    if (pod->pending && !pod->peer.finished && is_overdue(*pod, now))
      (is_held_up(*pod) ? held_up : slow).push_back(pod);
  }
  const bool is_refused = still_refuses(gang, facts.refusal, now) && now - facts.refusal->first_at >= kPendingGrace;
  const std::string holding = pods_holding(gang, !held_up.empty() || is_refused, now);
  if (holding.empty()) return std::nullopt;
  if (!held_up.empty()) return verdict_on_pods(std::move(held_up), holding, need);
  if (is_refused) return verdict_on_refusal(*facts.refusal, *gang.front(), holding, need);
  if (!slow.empty()) return verdict_on_pods(std::move(slow), holding, need);
  return std::nullopt;
}

}  // namespace whichrank::jobs
