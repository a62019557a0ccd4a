#include "operator/jobs/tracked_pod.h"

#include "lib/base/text.h"
#include "lib/jobs/verdict_summary.h"

namespace whichrank::op {
namespace {

constexpr std::size_t kMaxFindings = 32;

}  // namespace

void TrackedPod::set_report(SidecarReport latest) {
  std::shared_ptr<const Digest> digest =
      report && latest.hash != 0 && latest.hash == digest_hash ? report->digest : nullptr;
  if (!digest) {
    latest.digest.pod = pod->state.pod;  // never the sender's word for it
    digest = std::make_shared<const Digest>(std::move(latest.digest));
  }
  digest_hash = latest.hash;
  report = {.digest = std::move(digest),
            .sees_output = latest.sees_output,
            .is_last = latest.is_last,
            .epoch = latest.epoch,
            .progress = latest.progress};
}

void PreflightReports::set(TrackedPod& tracked, PreflightReport report) {
  report.checks.resize(std::min(report.checks.size(), kMaxFindings));
  for (Finding& finding : report.checks) {
    const bool is_quiet = finding.status == Status::pass || finding.status == Status::skip;
    finding.id = shorten(finding.id, 40);
    finding.summary = shorten(finding.summary, is_quiet ? (finding.rules_out.empty() ? 0 : 160) : 600);
    finding.next = shorten(finding.next, is_quiet ? 0 : 600);
    finding.summary.shrink_to_fit();
    finding.next.shrink_to_fit();
    finding.details = Json();
    finding.seconds = 0;
    finding.confirms.resize(std::min(finding.confirms.size(), kMaxFindings));
    finding.rules_out.resize(std::min(finding.rules_out.size(), kMaxFindings));
  }
  report.checks.shrink_to_fit();
  tracked.preflight_hash = stable_hash(jobs::preflight_annotation(report));
  std::weak_ptr<const PreflightReport>& shared =
      shared_[{tracked.pod->state.kube_namespace, stable_hash(dump_json(to_json(report)))}];
  tracked.preflight = shared.lock();
  if (!tracked.preflight) shared = tracked.preflight = std::make_shared<const PreflightReport>(std::move(report));
}

void PreflightReports::sweep() {
  std::erase_if(shared_, [](const auto& entry) { return entry.second.expired(); });
}

}  // namespace whichrank::op
