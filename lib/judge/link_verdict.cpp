#include "lib/judge/link_verdict.h"

#include <fmt/core.h>

#include <algorithm>

namespace whichrank::judge {
namespace {

constexpr std::string_view kLinkFault = "link-fault";

// The first two that the verdict names, or the job's only two.
std::vector<std::string> nodes_in_question(const Verdict& verdict, PodSpan pods) {
  std::vector<std::string> nodes;
  const auto add = [&](const std::string& node) {
    if (!node.empty() && nodes.size() <= 2 && std::ranges::count(nodes, node) == 0) nodes.push_back(node);
  };
  // A peer on a secondary network is named by an address that no pod is known to have. Its victims are no pair.
  const auto is_placed = [&](const Culprit& culprit) {
    return std::ranges::any_of(pods, [&](const PodView* view) { return view->state->node == culprit.node; });
  };
  if (std::ranges::all_of(verdict.culprits, is_placed)) {
    for (const Culprit& culprit : verdict.culprits) add(culprit.node);
    for (const Evidence& item : verdict.evidence) {
      for (const PodView* view : pods) {
        if (view->state->pod == item.pod) add(view->state->node);
      }
    }
  }
  if (nodes.size() >= 2) return {nodes[0], nodes[1]};
  for (const PodView* view : pods) add(view->state->node);
  return nodes;
}

}  // namespace

std::optional<NodePair> suspected_link(const Verdict& verdict, PodSpan pods) {
  const auto cause = std::ranges::find(verdict.causes, kLinkFault, &Cause::id);
  const bool is_open = cause != verdict.causes.end() && cause->status == CauseStatus::possible;
  if (verdict.reason != "RdmaCompletionError" || !is_open) return std::nullopt;
  const std::vector<std::string> nodes = nodes_in_question(verdict, pods);
  if (nodes.size() != 2) return std::nullopt;
  return NodePair(nodes[0], nodes[1]);
}

void apply_link_test(const LinkEvidence& test, Verdict& verdict) {
  const auto cause = std::ranges::find(verdict.causes, kLinkFault, &Cause::id);
  const auto& [node, other] = test.nodes;
  const std::vector<fabric::Measurement>& measured = test.measurements;
  const auto works = [](const fabric::Measurement& one) { return one.result == fabric::Delivery::ok; };
  if (const auto failed = std::ranges::find_if(measured, &fabric::Measurement::failed); failed != measured.end()) {
    *cause = {cause->id, CauseStatus::confirmed,
              fmt::format("A test between {} and {} failed too, on {}.", node, other, failed->port),
              "kubectl whichrank fabric"};
    verdict.next = cause->next;
    std::rotate(verdict.causes.begin(), cause, cause + 1);
  } else if (!measured.empty() && std::ranges::all_of(measured, works)) {
    const bool gave_next = verdict.next == cause->next;
    cause->status = CauseStatus::ruled_out;
    cause->why = fmt::format("Every port between {} and {} carried a test just after the error.", node, other);
    std::rotate(cause, cause + 1, verdict.causes.end());
    if (gave_next) verdict.next = verdict.causes.front().next;
  }
}

}  // namespace whichrank::judge
