#include "operator/publish/desired_state.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "lib/base/text.h"
#include "lib/judge/waste.h"
#include "lib/model/names.h"

namespace whichrank::op {
namespace {

using judge::JobStatus;
using judge::PodEvidence;

constexpr std::size_t kMaxPodEvents = 20;
constexpr std::size_t kLongestUnseen = 400;

std::shared_ptr<const Marks> with_hashes(Marks marks) {
  marks.annotation_hash = stable_hash(marks.annotation);
  marks.hash = marks.annotation_hash ^ stable_hash(join({marks.reason, marks.diagnosis, marks.condition}, " "));
  return std::make_shared<const Marks>(std::move(marks));
}

// A job has two kinds of marks, however many pods: the culprits', and the others'.
class MarksOfJob {
 public:
  MarksOfJob(const JobStatus& status, Pods pods, const Publication& publication)
      : status_(status), pods_(pods), publication_(publication) {}

  std::shared_ptr<const Marks> of(const PodEvidence& evidence) {
    static const std::shared_ptr<const Marks> none = with_hashes({});
    const jobs::Pod& pod = *evidence.pod;
    // A pod that the job left behind keeps its marks, which say why it ended.
    if (evidence.gone_since || is_left_behind(status_, evidence) || publication_.keeps_marks) return nullptr;
    if (publication_.summary == nullptr) return knows_all_is_well(pod) ? none : nullptr;

    const jobs::VerdictSummary& summary = *publication_.summary;
    const bool is_culprit = summary.blames(pod.state.pod);
    // Every checkpoint of a large job would otherwise cost two writes for each of its pods.
    const bool is_pause = summary.kind == VerdictKind::pause;
    if (is_pause && pods_.size() > kSmallJob && !is_culprit && pod.state.index != 0) return none;
    std::shared_ptr<const Marks>& marks = is_culprit ? culprits_ : others_;
    if (marks) return marks;
    marks = with_hashes({.annotation = jobs::diagnosis_annotation(summary, pod.state.pod),
                         .reason = is_pause ? "" : summary.reason,
                         .diagnosis = is_pause ? "" : publication_.diagnosis,
                         .condition = jobs::condition_type(summary, pod.state.pod),
                         .message = summary.sentence,
                         .is_culprit = is_culprit});
    return marks;
  }

 private:
  // A new leader that has no verdict yet leaves an earlier leader's marks until it knows better.
  bool knows_all_is_well(const jobs::Pod& pod) const {
    const judge::JobState::Word word = status_.state.word();
    return publication_.has_spoken || word == judge::JobState::Word::moving || word == judge::JobState::Word::idle ||
           (!pod.verdict_label.empty() && publication_.is_withdrawn(pod.verdict_label));
  }

  const JobStatus& status_;
  const Pods pods_;
  const Publication& publication_;
  std::shared_ptr<const Marks> culprits_;
  std::shared_ptr<const Marks> others_;
};

// Then the judge has read the pods' own annotation, and no choice about stalls applies. A job that has failed is ended
// only if it sleeps on.
bool is_ended_for_idleness(const Verdict& verdict) {
  return judge::is_waste(verdict) || verdict.kind == VerdictKind::failure;
}

bool should_end(const JobStatus& status, Pods pods, JobPolicy::Ending ending) {
  const Verdict* verdict = status.verdict();
  if (ending == JobPolicy::Ending::never || verdict == nullptr || verdict->kind == VerdictKind::pause) return false;
  if (is_ended_for_idleness(*verdict)) return status.may_be_ended;
  const auto any_pod = [&](const auto& holds) {
    return std::ranges::any_of(pods, [&](const auto& pod) { return holds(*pod.pod) && !is_left_behind(status, pod); });
  };
  const auto any_says = [&](const char* choice) {
    return any_pod([&](const jobs::Pod& pod) { return pod.on_stall == choice; });
  };
  if (any_says("keep") || (ending == JobPolicy::Ending::annotated && !any_says("end"))) return false;
  // Once one pod has its deadline the job cannot go on, so the rest get theirs too.
  const bool has_begun = verdict->reason != reasons::kPeerPending && any_pod(std::mem_fn(&jobs::Pod::past_deadline));
  return status.may_be_ended || has_begun;
}

TimedMap map_of(const JobStatus& status, bool has_ended, const Now& now) {
  const judge::JobState& state = status.state;
  TimedMap map{.groups = status.ranks,
               .state = std::string(to_string(state.word())),
               .source = std::string(to_string(state.source())),
               .missing = state.missing(),
               .step_time = status.step_time,
               .has_ended = has_ended};
  // A new leader has not seen a stalled job move, but its verdict says when it last did.
  if (status.memory.standing && !judge::is_waste(*status.verdict())) map.last_progress = status.memory.standing->began;
  if (status.last_move) map.last_progress = now.to_wall(*status.last_move);
  if (const auto seen_at = state.seen_at()) map.seen_at = now.to_wall(*seen_at);
  for (RankGroup& group : map.groups) group.frames.clear();
  return map;
}

// The first pod that runs. When none does, the last holder keeps the last word.
std::optional<std::size_t> holder_of_map(Pods pods) {
  const auto shows_map = [](const PodEvidence& pod) { return !pod.gone_since && pod.pod->ranks_hash != 0; };
  auto holder = std::ranges::find_if(pods, &PodEvidence::is_running);
  if (holder == pods.end()) holder = std::ranges::find_if(pods, shows_map);
  return holder == pods.end() ? std::nullopt : std::optional<std::size_t>(holder - pods.begin());
}

std::string plural_of(std::string kind) {
  std::ranges::transform(kind, kind.begin(), [](unsigned char c) { return std::tolower(c); });
  return kind + "s";
}

Writes job_events(kube::Event event, const DiagnosisHeader& header) {
  const jobs::JobRef& job = header.job;
  if (job.api_version.empty() || job.kind == "Pod") return {};
  event.about = {job.api_version, job.kind, header.kube_namespace, job.name, job.uid};
  Write write = event_write(std::move(event));
  if (job.uid.empty())
    write.path = kube::object_path(job.api_version, header.kube_namespace, plural_of(job.kind), job.name);
  return {std::move(write)};
}

Writes job_and_pod_events(kube::Event event, const JobStatus& status, Pods pods, const DiagnosisHeader& header,
                          const jobs::VerdictSummary& summary) {
  Writes writes = job_events(event, header);

  // The same few on every replica, so that a change of leader adds none.
  std::vector<const jobs::Pod*> present;
  for (const PodEvidence& pod : pods) {
    if (!pod.gone_since && !is_left_behind(status, pod)) present.push_back(pod.pod.get());
  }
  const auto last = present.begin() + static_cast<long>(std::min(present.size(), kMaxPodEvents));
  std::ranges::partial_sort(present, last, {}, [&](const jobs::Pod* pod) {
    return std::tuple(!summary.blames(pod->state.pod), pod->state.index, std::string_view(pod->state.pod));
  });
  for (auto pod = present.begin(); pod != last; ++pod) {
    event.about = {.kube_namespace = header.kube_namespace, .name = (*pod)->state.pod, .uid = (*pod)->uid};
    writes.push_back(
        event_write(event, summary.blames(event.about.name) ? Write::Priority::culprit : Write::Priority::event));
  }
  return writes;
}

}  // namespace

bool Marks::is_shown_by(const jobs::Pod& pod) const {
  return pod.diagnosis_hash == annotation_hash && pod.reason_label == reason && pod.verdict_label == diagnosis &&
         pod.fault_condition == condition;
}

bool is_left_behind(const JobStatus& status, const PodEvidence& pod) {
  return judge::is_left_behind(pod, status.memory.epoch_of(pod.pod->uid));
}

DesiredState desired(const JobStatus& status, Pods pods, const Publication& publication, const Now& now) {
  const bool has_ended = std::ranges::all_of(pods, [](const PodEvidence& pod) { return pod.pod->peer.finished; });
  DesiredState state{.map = map_of(status, has_ended, now), .map_holder = holder_of_map(pods)};
  std::string straggler;
  if (status.slowdown && !status.slowdown->culprits.empty()) {
    straggler = status.slowdown->culprits.front().pod;
    state.straggler = jobs::annotation_text(status.slowdown->summary);
  }
  MarksOfJob marks(status, pods, publication);
  const bool ends = should_end(status, pods, publication.ending);
  state.pods.reserve(pods.size());
  for (const PodEvidence& pod : pods) {
    state.pods.push_back({.marks = marks.of(pod),
                          .is_straggler = pod.pod->state.pod == straggler,
                          .has_deadline = ends && pod.is_running()});
  }
  return state;
}

Published desired_diagnosis(const JobStatus& status, const judge::Standing& standing, Pods pods) {
  Published published{.summary = jobs::summary_of(*standing.verdict),
                      .digests = standing.digests,
                      .epoch = status.memory.epoch,
                      .at = standing.given_at,
                      .began = standing.began};
  for (const PodEvidence& pod : pods) {
    if (is_left_behind(status, pod)) continue;
    ++published.pods;
    published.gpus += pod.pod->gpus;
    if (published.unseen.empty() && pod.activity && !pod.activity->activity().unwatched.empty()) {
      published.unseen = shorten(
          printable(fmt::format("Pod {}: {}", pod.pod->state.pod, pod.activity->activity().unwatched)), kLongestUnseen);
    }
  }
  return published;
}

Writes desired_events(const JobStatus& status, Pods pods, const DiagnosisHeader& header,
                      const jobs::VerdictSummary& summary) {
  return job_and_pod_events({.key = header.name, .reason = summary.reason, .message = jobs::event_message(summary)},
                            status, pods, header, summary);
}

Writes ending_events(const JobStatus& status, Pods pods, const DiagnosisHeader& header,
                     const jobs::VerdictSummary& summary) {
  const bool was_idle = is_ended_for_idleness({.reason = summary.reason, .kind = summary.kind});
  const std::string annotation = was_idle ? names::kOnIdleAnnotation : names::kOnStallAnnotation;
  return job_and_pod_events(
      {.key = header.name + "/ended",
       .reason = kEndedReason,
       .message = fmt::format("whichrank ended the job because of {}, by setting its pods' deadline. Next: read "
                              "Diagnosis {}. To have such a job kept, annotate its pods {}: keep.",
                              summary.reason, header.name, annotation)},
      status, pods, header, summary);
}

Writes recovery_events(const DiagnosisHeader& header, const jobs::VerdictSummary& summary) {
  return job_events({.key = header.name + "/recovered",
                     .reason = "Recovered",
                     .message = "The job went on after " + summary.reason + " (Diagnosis " + header.name + ").",
                     .warning = false},
                    header);
}

}  // namespace whichrank::op
