#include "operator/member.h"

#include "lib/jobs/notice.h"
#include "lib/model/names.h"
#include "lib/model/text.h"

namespace whichrank::op {
namespace {

constexpr std::size_t kMaxFindings = 32;
constexpr double kUnreportedSeconds = 60;

void plan_preflight_annotation(Member& member, const Now& now, Writes& writes) {
  const jobs::Pod& pod = member.pod;
  std::string text;
  if (member.preflight) {
    text = jobs::preflight_annotation(*member.preflight);
  } else if (pod.preflight_exit && !pod.preflight_reported) {
    // A running sidecar brings the whole report soon.
    if (pod.state.fate != PodFate::blocked && now.wall - pod.created < kUnreportedSeconds && !pod.peer.finished) return;
    text = jobs::annotation_text("The preflight's report did not reach the operator. It ended with exit code " +
                                 std::to_string(*pod.preflight_exit) + ":\n" + pod.preflight_message);
  }
  member.preflight_due = false;
  if (text.empty() || stable_hash(text) == pod.preflight_hash) return;
  const bool blocked = member.preflight ? member.preflight->blocked : pod.state.fate == PodFate::blocked;
  writes.push_back(pod_write(member, "preflight", blocked ? Write::Priority::culprit : Write::Priority::routine,
                             {{"metadata", {{"annotations", {{names::kPreflightAnnotation, text}}}}}}));
}

}  // namespace

void set_preflight(Member& member, PreflightReport report) {
  report.checks.resize(std::min(report.checks.size(), kMaxFindings));
  for (Finding& finding : report.checks) {
    const bool is_quiet = finding.status == Status::pass || finding.status == Status::skip;
    finding.id = shorten(finding.id, 40);
    finding.summary = shorten(finding.summary, is_quiet ? (finding.rules_out.empty() ? 0 : 160) : 600);
    finding.next = shorten(finding.next, is_quiet ? 0 : 600);
    finding.details = Json();
    finding.confirms.resize(std::min(finding.confirms.size(), kMaxFindings));
    finding.rules_out.resize(std::min(finding.rules_out.size(), kMaxFindings));
  }
  report.checks.shrink_to_fit();
  member.preflight = std::move(report);
  member.preflight_due = true;
}

Write pod_write(const Member& member, const std::string& topic, Write::Priority priority, Json patch) {
  const PodState& state = member.pod.state;
  patch["metadata"]["uid"] = member.pod.uid;  // never a later pod of the same name
  return {.priority = priority,
          .key = topic + "/" + member.pod.uid,
          .path = kube::object_path("v1", state.kube_namespace, "pods", state.pod) + "/status",
          .body = std::move(patch)};
}

void plan_pod_reports(Member& member, double listening_since, const Now& now, Writes& writes) {
  if (member.gone_since) return;
  if (member.preflight_due) plan_preflight_annotation(member, now, writes);

  // A new leader has heard nobody yet, so it waits as long before it says so.
  const bool heard = member.heard_at && (!member.report || member.report->sees_output);
  const bool overdue = member.is_running() && now.steady - listening_since > kUnreportedSeconds &&
                       now.wall - *member.pod.sidecar_running_since > kUnreportedSeconds;
  const bool marked = member.marked_unreported.value_or(member.pod.unreported_label);
  if (marked ? !heard : heard || !overdue) return;
  member.marked_unreported = !marked;
  writes.push_back(
      pod_write(member, "unreported", Write::Priority::routine,
                {{"metadata", {{"labels", {{names::kUnreportedLabel, marked ? Json() : Json("true")}}}}}}));
}

}  // namespace whichrank::op
