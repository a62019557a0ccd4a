#include "operator/jobs/tracked_pod.h"

#include "lib/base/text.h"
#include "lib/jobs/verdict_summary.h"
#include "lib/model/names.h"

namespace whichrank::op {
namespace {

constexpr std::size_t kMaxFindings = 32;
constexpr Seconds kUnreportedSeconds = 60s;

void plan_preflight_annotation(TrackedPod& tracked, const Now& now, Writes& writes) {
  const jobs::Pod& pod = *tracked.pod;
  std::string text;
  if (tracked.preflight) {
    text = jobs::preflight_annotation(*tracked.preflight);
  } else if (pod.preflight_exit && !pod.preflight_reported) {
    // A running sidecar brings the whole report soon.
    if (pod.state.outcome != PodOutcome::blocked && now.wall - pod.created < kUnreportedSeconds && !pod.peer.finished)
      return;
    text = jobs::annotation_text("The preflight's report did not reach the operator. It ended with exit code " +
                                 std::to_string(*pod.preflight_exit) + ":\n" + pod.preflight_message);
  }
  tracked.queued.preflight_due = false;
  if (text.empty() || stable_hash(text) == pod.preflight_hash) return;
  const bool blocked = tracked.preflight ? tracked.preflight->blocked : pod.state.outcome == PodOutcome::blocked;
  writes.push_back(pod_write(tracked, "preflight", blocked ? Write::Priority::culprit : Write::Priority::routine,
                             {{"metadata", {{"annotations", {{names::kPreflightAnnotation, text}}}}}}));
}

void plan_unwatched(TrackedPod& tracked, Writes& writes) {
  const std::string& why = tracked.activity->activity().unwatched;
  const std::string text = why.empty() ? "" : jobs::annotation_text(shorten(why, 400));
  if (stable_hash(text) == tracked.queued.unwatched_hash.value_or(tracked.pod->unwatched_hash)) return;
  tracked.queued.unwatched_hash = stable_hash(text);
  Json patch = Json::object();
  patch["metadata"]["labels"][names::kUnwatchedLabel] = text.empty() ? Json() : Json("true");
  patch["metadata"]["annotations"][names::kUnwatchedLabel] = text.empty() ? Json() : Json(text);
  writes.push_back(pod_write(tracked, "unwatched", Write::Priority::routine, std::move(patch)));
}

}  // namespace

void TrackedPod::update(jobs::Pod changed) {
  queued.preflight_due |= pod && changed.preflight_exit != pod->preflight_exit;
  see(std::move(changed));
}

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

void set_preflight(TrackedPod& tracked, PreflightReport report) {
  report.checks.resize(std::min(report.checks.size(), kMaxFindings));
  for (Finding& finding : report.checks) {
    const bool is_quiet = finding.status == Status::pass || finding.status == Status::skip;
    finding.id = shorten(finding.id, 40);
    finding.summary = shorten(finding.summary, is_quiet ? (finding.rules_out.empty() ? 0 : 160) : 600);
    finding.next = shorten(finding.next, is_quiet ? 0 : 600);
    finding.summary.shrink_to_fit();
    finding.next.shrink_to_fit();
    finding.details = Json();
    finding.confirms.resize(std::min(finding.confirms.size(), kMaxFindings));
    finding.rules_out.resize(std::min(finding.rules_out.size(), kMaxFindings));
  }
  report.checks.shrink_to_fit();
  tracked.preflight = std::make_shared<const PreflightReport>(std::move(report));
  tracked.queued.preflight_due = true;
}

Write pod_write(const TrackedPod& tracked, const std::string& topic, Write::Priority priority, Json patch) {
  const PodState& state = tracked.pod->state;
  patch["metadata"]["uid"] = tracked.pod->uid;  // never a later pod of the same name
  return {.priority = priority,
          .key = topic + "/" + tracked.pod->uid,
          .path = kube::object_path("v1", state.kube_namespace, "pods", state.pod) + "/status",
          .body = std::move(patch)};
}

void plan_pod_reports(TrackedPod& tracked, SteadyTime listening_since, const Now& now, Writes& writes) {
  if (tracked.gone_since) return;
  if (tracked.queued.preflight_due) plan_preflight_annotation(tracked, now, writes);
  if (tracked.activity && tracked.is_running()) plan_unwatched(tracked, writes);

  // A new leader has heard nobody yet, so it waits as long before it says so.
  const bool heard = tracked.heard_at && (!tracked.report || tracked.report->sees_output);
  const bool overdue = tracked.is_running() && now.steady - listening_since > kUnreportedSeconds &&
                       now.wall - *tracked.pod->sidecar_running_since > kUnreportedSeconds;
  const bool marked = tracked.queued.unreported.value_or(tracked.pod->unreported_label);
  const bool should_mark = !heard && (marked || overdue);
  if (should_mark == marked) return;
  tracked.queued.unreported = !marked;
  writes.push_back(
      pod_write(tracked, "unreported", Write::Priority::routine,
                {{"metadata", {{"labels", {{names::kUnreportedLabel, marked ? Json() : Json("true")}}}}}}));
}

}  // namespace whichrank::op
