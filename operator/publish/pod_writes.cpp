#include "operator/publish/pod_writes.h"

#include <algorithm>
#include <cctype>
#include <set>

#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/model/names.h"

namespace whichrank::op {
namespace {

constexpr std::size_t kMaxPodEvents = 20;
constexpr Seconds kRankMapInterval = 2s;

Json condition(const std::string& type, bool holds, const jobs::VerdictSummary& summary, const Now& now) {
  return {{"type", type},
          {"status", holds ? "True" : "False"},
          {"reason", holds ? summary.reason : "Revised"},
          {"message", holds ? summary.sentence : ""},
          {"lastTransitionTime", format_time(now.wall)}};
}

std::string plural_of(std::string kind) {
  std::transform(kind.begin(), kind.end(), kind.begin(), [](unsigned char c) { return std::tolower(c); });
  return kind + "s";
}

void plan_job_event(kube::Event event, const std::string& kube_namespace, const jobs::JobRef& job, Writes& writes) {
  if (job.api_version.empty() || job.kind == "Pod") return;
  event.about = {job.api_version, job.kind, kube_namespace, job.name, job.uid};
  writes.push_back(event_write(std::move(event)));
  if (job.uid.empty()) {
    writes.back().path = kube::object_path(job.api_version, kube_namespace, plural_of(job.kind), job.name);
  }
}

}  // namespace

void plan_marks(TrackedPod& tracked, const Marks& marks, const Now& now, Writes& writes) {
  static const jobs::VerdictSummary none;
  const jobs::Pod& pod = *tracked.pod;
  const bool stands = marks.summary != nullptr;
  const jobs::VerdictSummary& summary = stands ? *marks.summary : none;
  const std::string text = stands ? jobs::diagnosis_annotation(summary, pod.state.pod) : "";
  const std::string type = stands ? jobs::condition_type(summary, pod.state.pod) : "";
  const std::string diagnosis = stands && !summary.tentative ? marks.diagnosis : "";

  // What was queued before may be on its way still, and counts as much as what the pod shows.
  const std::uint64_t hash = stable_hash(text);
  const QueuedMarks before = tracked.queued;
  tracked.queued.annotation_hash = hash;
  tracked.queued.condition = type;
  tracked.queued.diagnosis = diagnosis;
  const bool queued_other = before.annotation_hash != 0 && (before.annotation_hash != hash ||
                                                            before.condition != type || before.diagnosis != diagnosis);
  const bool has_label = pod.verdict_label == diagnosis;
  if (!queued_other && has_label && pod.diagnosis_hash == hash && pod.fault_condition == type) return;

  Json patch = Json::object();
  patch["metadata"]["annotations"][names::kDiagnosisAnnotation] = stands ? Json(text) : Json();
  patch["metadata"]["labels"][names::kReasonLabel] = diagnosis.empty() ? Json() : Json(summary.reason);
  patch["metadata"]["labels"][names::kVerdictLabel] = diagnosis.empty() ? Json() : Json(diagnosis);
  for (const std::string& known : std::set{type, before.condition, pod.fault_condition}) {
    if (!known.empty()) patch["status"]["conditions"].push_back(condition(known, known == type, summary, now));
  }
  const auto priority = summary.blames(pod.state.pod) ? Write::Priority::culprit : Write::Priority::waiting_pod;
  writes.push_back(pod_write(tracked, "notice", priority, std::move(patch)));
}

void plan_recovery_event(const std::string& kube_namespace, const jobs::JobRef& job, const std::string& diagnosis,
                         const jobs::VerdictSummary& summary, Writes& writes) {
  plan_job_event({.key = diagnosis + "/recovered",
                  .reason = "Recovered",
                  .message = "The job went on after " + summary.reason + " (Diagnosis " + diagnosis + ").",
                  .warning = false},
                 kube_namespace, job, writes);
}

void plan_events(const TrackedPods& pods, const std::string& kube_namespace, const jobs::JobRef& job,
                 const std::string& diagnosis, const jobs::VerdictSummary& summary, Writes& writes) {
  kube::Event event{.key = diagnosis, .reason = summary.reason, .message = jobs::event_message(summary)};
  plan_job_event(event, kube_namespace, job, writes);

  // The same few on every replica, so that a change of leader adds none.
  std::vector<const jobs::Pod*> present;
  present.reserve(pods.size());
  for (const auto& [uid, tracked] : pods) {
    if (!tracked.gone_since && !tracked.is_left_behind()) present.push_back(tracked.pod.get());
  }
  const auto order = [&](const jobs::Pod* pod) {
    return std::tuple(!summary.blames(pod->state.pod), pod->state.index, std::string_view(pod->state.pod));
  };
  const auto last = present.begin() + static_cast<long>(std::min(present.size(), kMaxPodEvents));
  std::partial_sort(present.begin(), last, present.end(),
                    [&](const auto* a, const auto* b) { return order(a) < order(b); });
  for (auto pod = present.begin(); pod != last; ++pod) {
    event.about = {.kube_namespace = kube_namespace, .name = (*pod)->state.pod, .uid = (*pod)->uid};
    writes.push_back(
        event_write(event, summary.blames(event.about.name) ? Write::Priority::culprit : Write::Priority::event));
  }
}

void plan_straggler(TrackedPod& tracked, const std::optional<Verdict>& straggler, Writes& writes) {
  const bool is_it = straggler && straggler->culprits.front().pod == tracked.pod->state.pod;
  const std::string text = is_it ? jobs::annotation_text(straggler->summary) : "";
  if (tracked.queued.straggler ? *tracked.queued.straggler == text : !is_it) return;
  tracked.queued.straggler = text;
  writes.push_back(
      pod_write(tracked, "straggler", Write::Priority::routine,
                {{"metadata", {{"annotations", {{names::kStragglerAnnotation, is_it ? Json(text) : Json()}}}}}}));
}

void plan_rank_map(const TrackedPods& pods, const RankMap& map, ShownRanks& shown, const Now& now, Writes& writes) {
  if (map.empty() || now.steady - shown.at < kRankMapInterval) return;
  const auto holder = std::ranges::find_if(pods, [](const auto& entry) { return entry.second.is_running(); });
  if (holder == pods.end() || (map == shown.map && holder->first == shown.pod_uid)) return;
  shown = {map, holder->first, now.steady};
  RankMap brief = map;
  for (RankGroup& group : brief) group.frames.clear();
  const std::string text = dump_json({{"at", format_time(now.wall)}, {"groups", to_json(brief)}});
  writes.push_back(pod_write(holder->second, "ranks", Write::Priority::routine,
                             {{"metadata", {{"annotations", {{names::kRanksAnnotation, text}}}}}}));
}

// Unlike a deletion, a deadline keeps the pod's logs, and leaves the rest to the job's own failure policy.
void plan_ending(const TrackedPod& tracked, Writes& writes) {
  const PodState& state = tracked.pod->state;
  writes.push_back({.priority = Write::Priority::waiting_pod,
                    .key = "end/" + tracked.pod->uid,
                    .path = kube::object_path("v1", state.kube_namespace, "pods", state.pod),
                    .body = {{"metadata", {{"uid", tracked.pod->uid}}},
                             {"spec", {{"activeDeadlineSeconds", jobs::kEndNowDeadline}}}}});
}

}  // namespace whichrank::op
