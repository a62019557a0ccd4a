#include "lib/judge/pending_peer.h"

#include <algorithm>

namespace whichrank::judge {

std::vector<const jobs::Pod*> all_pods(const JobEvidence& evidence) {
  std::vector<const jobs::Pod*> all;
  all.reserve(evidence.siblings.pods.size() + evidence.pods.size());
  for (const auto& pod : evidence.siblings.pods) all.push_back(pod.get());
  for (const PodEvidence& pod : evidence.pods) all.push_back(pod.pod.get());
  return all;
}

std::optional<Verdict> pending_peer(const JobEvidence& evidence, PodSpan pods, const StallDetector& detector,
                                    const Now& now) {
  const std::vector<const jobs::Pod*> gang = all_pods(evidence);
  if (!jobs::lacks_a_peer(gang, evidence.refusal, now.wall)) return std::nullopt;

  const bool is_held_up_within = detector.verdict() && !detector.verdict()->culprits.empty();
  const std::optional<SteadyTime> moved_at = std::max(evidence.siblings.last_move, detector.moves().last());
  jobs::GangFacts facts{.refusal = evidence.refusal,
                        .is_seen_waiting = detector.activity().is_waiting() && !is_held_up_within,
                        .is_seen_working = moved_at > now.steady - jobs::kPendingGrace,  // as an elastic job is
                        .spans_pods = detector.activity().spans_pods()};
  for (const PodView* view : pods) {
    const Digest* digest = view->digest();
    if (digest == nullptr) continue;
    facts.spans_pods |= jobs::shows_ranks_in_other_pods(*digest, view->pod().gpus) || jobs::ends_in_rendezvous(*digest);
  }
  return jobs::pending_verdict(gang, facts, now.wall);
}

}  // namespace whichrank::judge
