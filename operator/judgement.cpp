#include "operator/judgement.h"

#include <fmt/core.h>

#include "lib/diagnosis/judge.h"
#include "lib/jobs/blocked.h"

namespace whichrank::op {
namespace {

PodState state_of(const Member& member, const Surroundings& around) {
  PodState state = member.pod.state;
  if (member.is_running() && state.fate == PodFate::running && around.is_node_lost(state.node)) {
    state.fate = PodFate::node_lost;
    state.message = "node " + state.node + " has stopped answering";
  }
  if (member.preflight) {
    std::copy_if(member.preflight->checks.begin(), member.preflight->checks.end(), std::back_inserter(state.findings),
                 [](const Finding& finding) { return !finding.confirms.empty() || !finding.rules_out.empty(); });
  }
  around.add_node_facts(member.pod, state);
  return state;
}

}  // namespace

Judgement judge_members(std::map<std::string, Member>& members, const std::function<bool(const Member&)>& is_fresh,
                        const Surroundings& around) {
  std::vector<const jobs::Pod*> blocked;
  for (const auto& [uid, member] : members) {
    if (member.pod.state.fate == PodFate::blocked) blocked.push_back(&member.pod);
  }
  if (!blocked.empty()) {
    std::sort(blocked.begin(), blocked.end(), [](const auto* a, const auto* b) { return a->state.pod < b->state.pod; });
    const std::optional<PreflightReport>& report = members.at(blocked.front()->uid).preflight;
    return {jobs::blocked_verdict(blocked, report ? &*report : nullptr)};
  }

  Judgement judgement;
  std::vector<PodState> states;
  std::vector<Digest> digests;
  std::vector<Member*> lenders;
  std::size_t unheard = 0;
  for (auto& [uid, member] : members) {
    states.push_back(state_of(member, around));
    // An old digest, or one of unseen output, would make its pod look silent.
    if (!is_fresh(member) || (!member.report->sees_output && !member.report->failed)) {
      unheard += member.is_running() ? 1 : 0;
      continue;
    }
    judgement.digests += member.heard_at ? 1 : 0;
    member.report->digest.pod = member.pod.state.pod;  // never the sender's word for it
    member.report->digest.excerpt |= !member.report->sees_output;
    digests.push_back(std::move(member.report->digest));  // lent, since copies would double the operator's memory
    lenders.push_back(&member);
  }
  judgement.verdict = diagnosis::judge(around.catalogue, digests, states);
  for (std::size_t i = 0; i < lenders.size(); ++i) lenders[i]->report->digest = std::move(digests[i]);
  if (unheard > 0) {
    judgement.verdict.notes.push_back(
        fmt::format("The output of {} of {} pods was not seen.", unheard, members.size()));
  }
  return judgement;
}

}  // namespace whichrank::op
