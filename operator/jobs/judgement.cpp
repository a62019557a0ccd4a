#include "operator/jobs/judgement.h"

#include <fmt/core.h>

#include "lib/diagnosis/judge.h"
#include "lib/jobs/blocked.h"

namespace whichrank::op {
namespace {

PodState state_of(const TrackedPod& tracked, const AttemptContext& context) {
  PodState state = tracked.pod.state;
  if (tracked.is_running() && state.outcome == PodOutcome::running && context.is_node_lost(state.node)) {
    state.outcome = PodOutcome::node_lost;
    state.message = "node " + state.node + " has stopped answering";
  }
  if (tracked.preflight) {
    std::copy_if(tracked.preflight->checks.begin(), tracked.preflight->checks.end(), std::back_inserter(state.findings),
                 [](const Finding& finding) { return !finding.confirms.empty() || !finding.rules_out.empty(); });
  }
  context.add_node_facts(tracked.pod, state);
  return state;
}

}  // namespace

Judgement judge_pods(std::map<std::string, TrackedPod>& pods, const std::function<bool(const TrackedPod&)>& is_fresh,
                     const AttemptContext& context) {
  std::vector<const jobs::Pod*> blocked;
  for (const auto& [uid, tracked] : pods) {
    if (tracked.pod.state.outcome == PodOutcome::blocked) blocked.push_back(&tracked.pod);
  }
  if (!blocked.empty()) {
    std::sort(blocked.begin(), blocked.end(), [](const auto* a, const auto* b) { return a->state.pod < b->state.pod; });
    const std::optional<PreflightReport>& report = pods.at(blocked.front()->uid).preflight;
    return {jobs::blocked_verdict(blocked, report ? &*report : nullptr)};
  }

  Judgement judgement;
  std::vector<PodState> states;
  std::vector<Digest> digests;
  std::vector<TrackedPod*> lenders;
  std::size_t unheard = 0;
  for (auto& [uid, tracked] : pods) {
    states.push_back(state_of(tracked, context));
    // An old digest, or one of unseen output, would make its pod look silent.
    if (!is_fresh(tracked) || (!tracked.report->sees_output && !tracked.report->failed)) {
      unheard += tracked.is_running() ? 1 : 0;
      continue;
    }
    judgement.digests += tracked.heard_at ? 1 : 0;
    tracked.report->digest.pod = tracked.pod.state.pod;  // never the sender's word for it
    tracked.report->digest.excerpt |= !tracked.report->sees_output;
    digests.push_back(std::move(tracked.report->digest));  // lent, since copies would double the operator's memory
    lenders.push_back(&tracked);
  }
  judgement.verdict = diagnosis::judge(context.catalogue, digests, states);
  for (std::size_t i = 0; i < lenders.size(); ++i) lenders[i]->report->digest = std::move(digests[i]);
  if (unheard > 0) {
    judgement.verdict.notes.push_back(fmt::format("The output of {} of {} pods was not seen.", unheard, pods.size()));
  }
  return judgement;
}

}  // namespace whichrank::op
