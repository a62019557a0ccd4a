#include "operator/judgement.h"

#include <fmt/core.h>

#include "lib/diagnosis/judge.h"
#include "lib/model/text.h"

namespace whichrank::op {
namespace {

constexpr int kNodeFaultExit = 91;

const Finding* blocking_finding(const Member& member) {
  if (!member.preflight) return nullptr;
  const std::vector<Finding>& checks = member.preflight->checks;
  const Fault fault = member.pod.state.exit_code == kNodeFaultExit ? Fault::node : Fault::job;
  const auto found =
      std::find_if(checks.begin(), checks.end(), [&](const Finding& f) { return f.blocks && f.fault == fault; });
  return found == checks.end() ? nullptr : &*found;
}

// A pod that never started explains whatever its peers went on to print.
Verdict blocked_verdict(const std::vector<const Member*>& blocked) {
  const Member& first = *blocked.front();
  const PodState& state = first.pod.state;
  const Finding* finding = blocking_finding(first);
  const std::vector<std::string> lines = split(state.message, '\n');
  const std::string why = finding != nullptr ? finding->summary : printable(lines.empty() ? "" : lines.front());

  Verdict verdict{.reason = "PreflightFailed",
                  .owner = state.exit_code == kNodeFaultExit ? "node" : "config",
                  .certainty = "proven"};
  const std::string others = blocked.size() > 1 ? fmt::format(" and {} more", blocked.size() - 1) : "";
  verdict.summary = fmt::format("The preflight blocked pod {} on node {}{}. {}", state.pod, state.node, others, why);
  verdict.next = finding != nullptr ? finding->next
                                    : fmt::format("kubectl -n {} describe pod {}", state.kube_namespace, state.pod);
  verdict.failed_at = state.ended_at;
  for (const Member* member : blocked)
    verdict.culprits.push_back({.pod = member->pod.state.pod, .node = member->pod.state.node});
  if (finding != nullptr) {
    for (const std::string& cause : finding->confirms) {
      verdict.causes.push_back({cause, "confirmed", "The " + finding->id + " check saw it.", finding->next});
    }
  }
  return verdict;
}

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
  std::vector<const Member*> blocked;
  for (const auto& [uid, member] : members) {
    if (member.pod.state.fate == PodFate::blocked) blocked.push_back(&member);
  }
  std::sort(blocked.begin(), blocked.end(),
            [](const Member* a, const Member* b) { return a->pod.state.pod < b->pod.state.pod; });
  if (!blocked.empty()) return {blocked_verdict(blocked)};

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
