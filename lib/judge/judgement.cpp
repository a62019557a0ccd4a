#include "lib/judge/judgement.h"

#include <fmt/core.h>

#include <algorithm>
#include <deque>

#include "lib/jobs/blocked.h"

namespace whichrank::judge {
namespace {

// The node's own record of its boot is trusted over the kubelet's guess at why a container has gone.
void add_node_facts(const PodView& view, PodState& state) {
  const NodeEvidence& node = *view.evidence.node;
  const bool was_refused = state.outcome == PodOutcome::failed && !state.exit_code && !view.pod().past_deadline;
  if (view.is_node_lost() && state.outcome == PodOutcome::running) {
    state.outcome = PodOutcome::node_lost;
    state.message = "node " + state.node + " has stopped answering";
  } else if (node.rebooted_at && (state.outcome == PodOutcome::node_lost || was_refused)) {
    state.outcome = PodOutcome::node_lost;
    state.message =
        "node " + state.node + " rebooted" + (was_refused ? ", and its kubelet then said: " + state.message : "");
  }
  state.findings.insert(state.findings.end(), node.findings.begin(), node.findings.end());
  state.kernel_log = node.kernel_log;
}

PodState whole_state_of(const PodView& view, const Now& now) {
  PodState state = *view.state;
  state.called_at = view.called_at;
  if (view.evidence.preflight) {
    std::ranges::copy_if(
        view.evidence.preflight->checks, std::back_inserter(state.findings),
        [](const Finding& finding) { return !finding.confirms.empty() || !finding.rules_out.empty(); });
  }
  if (view.evidence.node) add_node_facts(view, state);
  // The kubelet dates the loss by when the node came back. It died after its last report, and before its peers noticed.
  if (state.outcome == PodOutcome::node_lost && state.ended_at && !view.logged) {
    const bool was_heard_before = view.evidence.heard_at && now.to_wall(*view.evidence.heard_at) < state.ended_at;
    state.ended_at = was_heard_before ? std::optional(now.to_wall(*view.evidence.heard_at)) : std::nullopt;
  }
  return state;
}

std::optional<Verdict> verdict_on_blocked(PodSpan pods) {
  std::vector<const PodView*> blocked;
  std::ranges::copy_if(pods, std::back_inserter(blocked),
                       [](const PodView* view) { return view->state->outcome == PodOutcome::blocked; });
  if (blocked.empty()) return std::nullopt;
  std::ranges::sort(blocked, {}, [](const PodView* view) { return view->state->pod; });
  std::vector<const jobs::Pod*> objects;
  objects.reserve(blocked.size());
  for (const PodView* view : blocked) objects.push_back(&view->pod());
  return jobs::blocked_verdict(objects, blocked.front()->evidence.preflight.get());
}

}  // namespace

Judgement judge_pods(const Rules& rules, PodSpan pods, const Now& now,
                     const std::function<bool(const PodView&)>& is_fresh) {
  if (std::optional<Verdict> blocked = verdict_on_blocked(pods)) return {*std::move(blocked)};

  Judgement judgement;
  std::vector<PodState> states;
  std::vector<const Digest*> digests;
  std::deque<Digest> excerpts;
  std::size_t unheard = 0;
  states.reserve(pods.size());
  for (const PodView* view : pods) {
    states.push_back(whole_state_of(*view, now));
    const std::optional<PodReport>& report = view->evidence.report;
    // An old digest, or one of unseen output, would make its pod look silent.
    if (!report || !is_fresh(*view) || (!report->sees_output && !view->logged)) {
      unheard += view->is_running() ? 1 : 0;
      continue;
    }
    judgement.digests += view->evidence.heard_at ? 1 : 0;
    digests.push_back(view->digest());
    if (report->sees_output) continue;
    excerpts.push_back(*view->digest());
    excerpts.back().excerpt = true;
    digests.back() = &excerpts.back();
  }
  judgement.verdict =
      judge_outputs(rules.catalogue, digests, states, last_known_progress(pods), rules.policy.print_commands);
  if (unheard > 0) {
    judgement.verdict.notes.push_back(fmt::format("The output of {} of {} pods was not seen.", unheard, states.size()));
  }
  return judgement;
}

std::optional<Judgement> timeout_of_other_pods(const Rules& rules, PodSpan pods, const Now& now,
                                               const std::function<bool(const PodView&)>& is_fresh) {
  std::vector<const PodView*> others;
  std::ranges::copy_if(pods, std::back_inserter(others),
                       [](const PodView* view) { return view->state->outcome != PodOutcome::deleted; });
  Judgement judgement = judge_pods(rules, others, now, is_fresh);
  if (judgement.verdict.reason != reasons::kCollectiveTimeout) return std::nullopt;
  return judgement;
}

}  // namespace whichrank::judge
