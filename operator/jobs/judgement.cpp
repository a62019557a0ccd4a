#include "operator/jobs/judgement.h"

#include <fmt/core.h>

#include "lib/diagnosis/judge.h"
#include "lib/jobs/blocked.h"
#include "lib/judge/failures.h"

namespace whichrank::op {
namespace {

PodState state_of(const TrackedPod& tracked, const AttemptContext& context) {
  PodState state = tracked.state();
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

Judgement judge_pods(TrackedPods& pods, const std::function<bool(const TrackedPod&)>& is_fresh,
                     const AttemptContext& context) {
  std::vector<const jobs::Pod*> blocked;
  for (const auto& [uid, tracked] : pods) {
    if (tracked.state().outcome == PodOutcome::blocked && !tracked.is_left_behind()) blocked.push_back(&tracked.pod);
  }
  if (!blocked.empty()) {
    std::sort(blocked.begin(), blocked.end(), [](const auto* a, const auto* b) { return a->state.pod < b->state.pod; });
    const std::optional<PreflightReport>& report = pods.at(blocked.front()->uid).preflight;
    return {jobs::blocked_verdict(blocked, report ? &*report : nullptr)};
  }

  Judgement judgement;
  std::vector<PodState> states;
  std::vector<Digest> digests;
  std::vector<std::pair<TrackedPod*, std::uint64_t>> lenders;  // with the number of the report
  std::size_t unheard = 0;
  std::optional<WallTime> progress_at;
  for (auto& [uid, tracked] : pods) {
    if (tracked.is_left_behind()) continue;
    states.push_back(state_of(tracked, context));
    if (tracked.report) progress_at = std::max(progress_at, tracked.report->digest.last_progress_at);
    // An old digest, or one of unseen output, would make its pod look silent.
    if (!is_fresh(tracked) || (!tracked.report->sees_output && !tracked.logged_failure)) {
      unheard += tracked.is_running() ? 1 : 0;
      continue;
    }
    judgement.digests += tracked.heard_at ? 1 : 0;
    tracked.report->digest.pod = tracked.pod.state.pod;  // never the sender's word for it
    tracked.report->digest.excerpt |= !tracked.report->sees_output;
    digests.push_back(std::move(tracked.report->digest));  // lent, since copies would double the operator's memory
    lenders.emplace_back(&tracked, tracked.reports);
  }
  context.run_unlocked([&] {
    judge::mark_survived_errors(context.catalogue, digests, states, progress_at);
    judgement.verdict = diagnosis::judge(context.catalogue, digests, states);
  });
  for (std::size_t i = 0; i < lenders.size(); ++i) {
    const auto& [tracked, lent_report] = lenders[i];
    if (tracked->reports == lent_report) tracked->report->digest = std::move(digests[i]);
  }

  if (unheard > 0) {
    judgement.verdict.notes.push_back(fmt::format("The output of {} of {} pods was not seen.", unheard, states.size()));
  }
  return judgement;
}

}  // namespace whichrank::op
