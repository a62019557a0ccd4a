#include "operator/jobs/link_verdict.h"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>

namespace whichrank::op {
namespace {

// The first two that the verdict names, or the job's only two.
std::vector<std::string> nodes_in_question(const Verdict& verdict, const TrackedPods& pods) {
  std::vector<std::string> nodes;
  const auto add = [&](const std::string& node) {
    if (!node.empty() && nodes.size() <= 2 && std::ranges::count(nodes, node) == 0) nodes.push_back(node);
  };
  // A peer on a secondary network is named by an address that no pod is known to have. Its victims are no pair.
  const auto is_placed = [&](const Culprit& culprit) {
    return std::ranges::any_of(std::views::values(pods),
                               [&](const TrackedPod& tracked) { return tracked.pod.state.node == culprit.node; });
  };
  if (std::ranges::all_of(verdict.culprits, is_placed)) {
    for (const Culprit& culprit : verdict.culprits) add(culprit.node);
    for (const Evidence& item : verdict.evidence) {
      for (const TrackedPod& tracked : std::views::values(pods)) {
        if (tracked.pod.state.pod == item.pod) add(tracked.pod.state.node);
      }
    }
  }
  if (nodes.size() >= 2) return {nodes[0], nodes[1]};
  for (const TrackedPod& tracked : std::views::values(pods)) add(tracked.pod.state.node);
  return nodes;
}

}  // namespace

bool SuspectedLink::settle(Verdict& verdict, const TrackedPods& pods, const AttemptContext& context) {
  const auto cause = std::ranges::find(verdict.causes, "link-fault", &Cause::id);
  if (verdict.reason != "RdmaCompletionError" || cause == verdict.causes.end() ||
      cause->status != CauseStatus::possible)
    return true;
  if (std::vector<std::string> nodes = nodes_in_question(verdict, pods); nodes != nodes_) {
    nodes_ = std::move(nodes);
    test_.reset();
  }
  if (nodes_.size() != 2) return true;
  if (!test_) test_ = context.test_link(nodes_[0], nodes_[1]);
  if (!test_) return false;

  const auto works = [](const fabric::Measurement& measured) { return measured.result == fabric::Delivery::ok; };
  if (const auto failed = std::ranges::find_if(*test_, &fabric::Measurement::failed); failed != test_->end()) {
    *cause = {cause->id, CauseStatus::confirmed,
              fmt::format("A test between {} and {} failed too, on {}.", nodes_[0], nodes_[1], failed->port),
              "kubectl whichrank fabric"};
    verdict.next = cause->next;
    std::rotate(verdict.causes.begin(), cause, cause + 1);
  } else if (!test_->empty() && std::ranges::all_of(*test_, works)) {
    const bool gave_next = verdict.next == cause->next;
    cause->status = CauseStatus::ruled_out;
    cause->why = fmt::format("Every port between {} and {} carried a test just after the error.", nodes_[0], nodes_[1]);
    std::rotate(cause, cause + 1, verdict.causes.end());
    if (gave_next) verdict.next = verdict.causes.front().next;
  }
  return true;
}

}  // namespace whichrank::op
