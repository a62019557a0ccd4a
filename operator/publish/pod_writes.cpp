#include "operator/publish/pod_writes.h"

#include "lib/base/text.h"
#include "lib/model/names.h"

namespace whichrank::op {
namespace {

constexpr Seconds kUnreportedAfter = 60s;

Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json condition(const std::string& type, const Marks& marks, const Now& now) {
  const bool holds = type == marks.condition;
  return {{"type", type},
          {"status", holds ? "True" : "False"},
          {"reason", holds ? marks.reason : "Revised"},
          {"message", holds ? marks.message : ""},
          {"lastTransitionTime", format_time(now.wall)}};
}

// Empty if the pod's own word stands, or a running sidecar may yet bring the whole report.
std::string missing_preflight_text(const jobs::Pod& pod, const Now& now) {
  if (!pod.preflight_exit || pod.preflight_reported) return "";
  const bool may_yet_come =
      pod.state.outcome != PodOutcome::blocked && now.wall - pod.created < kUnreportedAfter && !pod.peer.finished;
  if (may_yet_come) return "";
  return jobs::annotation_text("The preflight's report did not reach the operator. It ended with exit code " +
                               std::to_string(*pod.preflight_exit) + ":\n" + pod.preflight_message);
}

void write_preflight(TrackedPod& tracked, const Now& now, Writes& writes) {
  const jobs::Pod& pod = *tracked.pod;
  std::string text = tracked.preflight ? "" : missing_preflight_text(pod, now);
  if (!tracked.preflight && text.empty()) return;
  const std::uint64_t hash = tracked.preflight ? tracked.preflight_hash : stable_hash(text);
  if (!tracked.writes.preflight.is_due(hash, hash == pod.preflight_hash, now.steady)) return;
  if (tracked.preflight) text = jobs::preflight_annotation(*tracked.preflight);
  const bool blocked = tracked.preflight ? tracked.preflight->blocked : pod.state.outcome == PodOutcome::blocked;
  tracked.writes.preflight.issue(
      pod_write(pod, "preflight", blocked ? Write::Priority::culprit : Write::Priority::routine,
                annotation_patch(names::kPreflightAnnotation, text)),
      writes);
}

void write_unwatched(TrackedPod& tracked, const Now& now, Writes& writes) {
  const std::string& why = tracked.activity->activity().unwatched;
  const std::string text = why.empty() ? "" : jobs::annotation_text(shorten(why, 400));
  const std::uint64_t hash = stable_hash(text);
  if (!tracked.writes.unwatched.is_due(hash, hash == tracked.pod->unwatched_hash, now.steady)) return;
  Json patch = annotation_patch(names::kUnwatchedLabel, text);
  patch["metadata"]["labels"][names::kUnwatchedLabel] = text.empty() ? Json() : Json("true");
  tracked.writes.unwatched.issue(pod_write(*tracked.pod, "unwatched", Write::Priority::routine, std::move(patch)),
                                 writes);
}

void write_watch_labels(TrackedPod& tracked, SteadyTime listening_since, const Now& now, Writes& writes) {
  const jobs::Pod& pod = *tracked.pod;
  const bool is_heard = tracked.heard_at && (!tracked.report || tracked.report->sees_output);
  // A new leader has heard nobody yet, so it waits as long before it says so.
  const bool is_overdue = tracked.is_running() && now.steady - listening_since > kUnreportedAfter &&
                          pod.sidecar_running_since < now.wall - kUnreportedAfter;
  const bool is_unreported = !is_heard && (pod.unreported_label || is_overdue);
  const bool is_by_agent = pod.is_watched_by_agent && (pod.agent_label || tracked.heard_at);
  const bool is_shown = is_unreported == pod.unreported_label && is_by_agent == pod.agent_label;
  WriteSlot& slot = tracked.writes.watch_labels;
  if (!slot.is_due((is_unreported ? 1 : 0) + (is_by_agent ? 2 : 0), is_shown, now.steady)) return;
  Json patch;
  patch["metadata"]["labels"][names::kUnreportedLabel] = is_unreported ? Json("true") : Json();
  if (is_by_agent != pod.agent_label)
    patch["metadata"]["labels"][names::kWatchedByLabel] = is_by_agent ? Json("agent") : Json();
  slot.issue(pod_write(pod, "unreported", Write::Priority::routine, std::move(patch)), writes);
}

}  // namespace

Write pod_write(const jobs::Pod& pod, const std::string& topic, Write::Priority priority, Json patch) {
  patch["metadata"]["uid"] = pod.uid;  // never a later pod of the same name
  return {.priority = priority,
          .key = topic + "/" + pod.uid,
          .path = kube::object_path("v1", pod.state.kube_namespace, "pods", pod.state.pod) + "/status",
          .body = std::move(patch)};
}

Write removal_of_marks(const jobs::Pod& pod) {
  using namespace names;
  Json patch;
  for (const char* label : {kWatchedByLabel, kUnreportedLabel, kUnwatchedLabel, kReasonLabel, kVerdictLabel})
    patch["metadata"]["labels"][label] = nullptr;
  for (const char* annotation : {kDiagnosisAnnotation, kRanksAnnotation, kStragglerAnnotation, kUnwatchedLabel})
    patch["metadata"]["annotations"][annotation] = nullptr;
  return pod_write(pod, "opted-out", Write::Priority::routine, std::move(patch));
}

Json annotation_patch(const char* name, const std::string& text) {
  Json patch;
  patch["metadata"]["annotations"][name] = text_or_null(text);
  return patch;
}

void write_marks(TrackedPod& tracked, const std::shared_ptr<const Marks>& marks, const Now& now, Writes& writes) {
  const jobs::Pod& pod = *tracked.pod;
  PodWrites& own = tracked.writes;
  own.wanted_marks = marks;
  if (!marks) return own.marks.cancel();
  if (!own.marks.is_due(marks->hash, marks->is_shown_by(pod), now.steady)) return;

  Json patch = annotation_patch(names::kDiagnosisAnnotation, marks->annotation);
  patch["metadata"]["labels"][names::kReasonLabel] = text_or_null(marks->reason);
  patch["metadata"]["labels"][names::kVerdictLabel] = text_or_null(marks->diagnosis);
  // Any that an earlier write set may be on the pod, though the watch has not shown it.
  own.conditions.insert({marks->condition, pod.fault_condition});
  own.conditions.erase("");
  for (const std::string& type : own.conditions) patch["status"]["conditions"].push_back(condition(type, *marks, now));
  const auto priority = marks->is_culprit ? Write::Priority::culprit : Write::Priority::waiting_pod;
  own.marks.issue(pod_write(pod, "notice", priority, std::move(patch)), writes);
}

void write_straggler(TrackedPod& tracked, const std::string& text, const Now& now, Writes& writes) {
  const std::uint64_t hash = text.empty() ? 0 : stable_hash(text);
  if (!tracked.writes.straggler.is_due(hash, hash == tracked.pod->straggler_hash, now.steady)) return;
  tracked.writes.straggler.issue(pod_write(*tracked.pod, "straggler", Write::Priority::routine,
                                           annotation_patch(names::kStragglerAnnotation, text)),
                                 writes);
}

// Unlike a deletion, a deadline keeps the pod's logs, and leaves the rest to the job's own failure policy.
void write_deadline(TrackedPod& tracked, bool is_wanted, const Now& now, Writes& writes) {
  const jobs::Pod& pod = *tracked.pod;
  WriteSlot& slot = tracked.writes.deadline;
  if (!is_wanted || pod.past_deadline) return slot.cancel();
  if (!slot.is_due(jobs::kEndNowDeadline, false, now.steady)) return;
  slot.issue({.priority = Write::Priority::waiting_pod,
              .key = "end/" + pod.uid,
              .path = kube::object_path("v1", pod.state.kube_namespace, "pods", pod.state.pod),
              .body = {{"metadata", {{"uid", pod.uid}}}, {"spec", {{"activeDeadlineSeconds", jobs::kEndNowDeadline}}}}},
             writes);
}

bool shows_our_deadline(const TrackedPod& tracked) {
  const WriteSlot& slot = tracked.writes.deadline;
  // The watch may be quicker than the answer to the write.
  return tracked.pod->past_deadline && (slot.is_accepted() || slot.is_pending());
}

void write_pod_reports(TrackedPod& tracked, SteadyTime listening_since, const Now& now, Writes& writes) {
  write_preflight(tracked, now, writes);
  if (tracked.activity && tracked.is_running()) write_unwatched(tracked, now, writes);
  write_watch_labels(tracked, listening_since, now, writes);
}

}  // namespace whichrank::op
