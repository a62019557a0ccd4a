#include "operator/nodes/pod_evidence.h"

#include <algorithm>

#include "lib/base/text.h"
#include "lib/jobs/kernel_lines.h"

namespace whichrank::op {
namespace {

constexpr Seconds kKernelLineDelay = 5s;  // by which a line's time may follow the exit that it explains
constexpr std::size_t kMostSharedEvidence = 16;

bool says_the_same(const judge::NodeEvidence& a, const judge::NodeEvidence& b) {
  const auto content = [](const Finding& finding) {
    return std::tie(finding.id, finding.status, finding.summary, finding.next, finding.confirms, finding.rules_out);
  };
  return a.is_lost == b.is_lost && a.rebooted_at == b.rebooted_at && a.kernel_log == b.kernel_log &&
         std::ranges::equal(a.findings, b.findings, {}, content, content);
}

judge::NodeEvidence node_evidence_of(const PodEvidenceCache::Sources& sources, const jobs::Pod& pod,
                                     const PodState& state) {
  judge::NodeEvidence evidence{.is_lost = sources.is_lost};
  if (sources.rebooted_at > pod.scheduled_at.value_or(pod.created)) evidence.rebooted_at = sources.rebooted_at;
  if (sources.report == nullptr) return evidence;

  // The agent did not see what became of a node that went down, so it rules nothing out.
  const bool went_down = evidence.is_lost || evidence.rebooted_at;
  for (Finding finding : sources.report->findings) {
    if (went_down) finding.rules_out.clear();
    const bool bears_on_a_cause = !finding.confirms.empty() || !finding.rules_out.empty();
    if (bears_on_a_cause && jobs::is_about(finding, pod)) evidence.findings.push_back(std::move(finding));
  }
  for (const DatedKernelLine& line : jobs::kernel_lines_of(pod, sources.report->kernel_log)) {
    if (line.at >= pod.created && line.at <= state.ended_at.value_or(line.at) + kKernelLineDelay)
      evidence.kernel_log.push_back(printable(line.text));
  }
  return evidence;
}

}  // namespace

PodEvidenceCache::Evidence PodEvidenceCache::get(const Sources& sources, const jobs::Pod& pod, const PodState& state) {
  if (!sources.is_lost && !sources.rebooted_at && sources.report == nullptr) return nullptr;
  const auto [entry, is_new] = by_pod_.try_emplace(pod.uid);
  if (is_new || entry->second.ended_at != state.ended_at)
    entry->second = {state.ended_at, share(node_evidence_of(sources, pod, state))};
  return entry->second.evidence;
}

PodEvidenceCache::Evidence PodEvidenceCache::share(judge::NodeEvidence evidence) {
  if (says_the_same(evidence, {})) return nullptr;
  const auto same =
      std::ranges::find_if(recent_, [&](const Evidence& earlier) { return says_the_same(*earlier, evidence); });
  if (same != recent_.end()) return *same;
  if (recent_.size() == kMostSharedEvidence) recent_.pop_back();
  return recent_.emplace_front(std::make_shared<const judge::NodeEvidence>(std::move(evidence)));
}

}  // namespace whichrank::op
