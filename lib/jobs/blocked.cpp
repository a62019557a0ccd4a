#include "lib/jobs/blocked.h"

#include <fmt/core.h>

#include "lib/base/text.h"
#include "lib/model/exit_codes.h"

namespace whichrank::jobs {
namespace {

Finding blocking_finding(const Pod& pod, const PreflightReport* report) {
  const Fault fault = pod.state.exit_code == kExitNodeFault ? Fault::node : Fault::job;
  if (report != nullptr) {
    for (const Finding& finding : report->checks) {
      if (finding.blocks && finding.fault == fault) return finding;
    }
  }
  constexpr std::string_view kNext = "Next: ";
  const std::vector<std::string> lines = split(pod.preflight_message, '\n');
  const bool has_next = lines.size() > 1 && lines[1].starts_with(kNext);
  return {.summary = lines.empty() ? "" : printable(lines.front()),
          .next = has_next ? printable(lines[1].substr(kNext.size()))
                           : fmt::format("kubectl -n {} describe pod {}", pod.state.kube_namespace, pod.state.pod)};
}

}  // namespace

Verdict blocked_verdict(const std::vector<const Pod*>& blocked, const PreflightReport* report) {
  const PodState& state = blocked.front()->state;
  const Finding finding = blocking_finding(*blocked.front(), report);
  const std::string others = blocked.size() > 1 ? fmt::format(" and {} more", blocked.size() - 1) : "";
  Verdict verdict{.reason = reasons::kPreflightFailed,
                  .owner = state.exit_code == kExitNodeFault ? Owner::node : Owner::config,
                  .certainty = Certainty::proven_by(Proof::failed_check),
                  .summary = fmt::format("The preflight blocked pod {} on node {}{}. {}", state.pod, state.node, others,
                                         finding.summary),
                  .next = finding.next,
                  .failed_at = state.ended_at};
  for (const Pod* pod : blocked) verdict.culprits.push_back({.pod = pod->state.pod, .node = pod->state.node});
  for (const std::string& cause : finding.confirms) {
    verdict.causes.push_back({cause, CauseStatus::confirmed, "The " + finding.id + " check saw it.", finding.next});
  }
  return verdict;
}

}  // namespace whichrank::jobs
