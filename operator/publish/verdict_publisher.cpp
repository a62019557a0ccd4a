#include "operator/publish/verdict_publisher.h"

#include <algorithm>

#include "operator/publish/pod_writes.h"

namespace whichrank::op {
namespace {

// Events have names that repeat, so a later leader may post them again, but only while they are news.
constexpr Seconds kRepostEventsFor = 10min;
// After this the pods are told without the label that names the Diagnosis.
constexpr Seconds kLongestWaitForDiagnosis = 2s;

// A large job's pods are not all rewritten for better wording.
bool differs_only_in_wording(const jobs::VerdictSummary& a, const jobs::VerdictSummary& b) {
  return a.dedup_key == b.dedup_key && (a.kind == VerdictKind::pause) == (b.kind == VerdictKind::pause) &&
         a.owner == b.owner && a.certainty == b.certainty;
}

}  // namespace

void VerdictPublisher::follow_verdict(const judge::JobStatus& status, Pods evidence, const Now& now, Writes& writes) {
  keeper_.follow(status, evidence, now, writes);
  if (keeper_.verdict() == nullptr) has_ended_job_ = false;
  const std::optional<judge::Standing>& standing = status.memory.standing;
  if (!standing) {
    verdict_.reset();
    summary_.reset();
    return;
  }
  has_spoken_ = true;
  if (std::exchange(verdict_, standing->verdict) == standing->verdict) return;
  const Published* published = keeper_.verdict();
  const bool is_taken_up = !summary_ && standing->is_inherited && published != nullptr;
  jobs::VerdictSummary summary = is_taken_up ? published->summary : jobs::summary_of(*verdict_);
  if (is_taken_up && !keeper_.knows_only_first_occurrence() && now.wall - published->at < kRepostEventsFor)
    append(writes, desired_events(status, evidence, keeper_.header(), summary));
  if (!summary_ || pods_.size() <= kSmallJob || !differs_only_in_wording(summary, *summary_))
    summary_ = std::move(summary);
}

void VerdictPublisher::note_our_ending(const judge::JobStatus& status, Pods evidence, Writes& writes) {
  if (keeper_.verdict() == nullptr || std::exchange(has_ended_job_, true)) return;
  context_.counters.ending();
  append(writes, ending_events(status, evidence, keeper_.header(), keeper_.verdict()->summary));
}

Publication VerdictPublisher::publication(JobPolicy::Ending ending, const Now& now) const {
  const DiagnosisHeader header = keeper_.header();
  Publication publication{.summary = summary_ ? &*summary_ : nullptr,
                          .has_spoken = has_spoken_,
                          .is_withdrawn =
                              [this](const std::string& name) {
                                const auto* found = context_.diagnoses.find(keeper_.header().kube_namespace, name);
                                return found != nullptr && found->published.withdrawn;
                              },
                          .ending = ending};
  if (keeper_.verdict() == nullptr) return publication;
  using Presence = DiagnosisStore::Presence;
  const Presence presence = context_.diagnoses.presence(header);
  if (presence == Presence::stored) publication.diagnosis = header.name;
  // The pods of a job that is over are not all rewritten when its Diagnosis expires or is cleared away.
  const bool has_gone = context_.diagnoses.find(header.kube_namespace, header.name) == nullptr;
  publication.keeps_marks =
      has_gone || keeper_.knows_only_first_occurrence() ||
      (presence == Presence::on_its_way && now.steady - keeper_.named_at() < kLongestWaitForDiagnosis);
  return publication;
}

void VerdictPublisher::reconcile(const judge::JobStatus& status, Pods evidence, JobPolicy::Ending ending,
                                 const Now& now, Writes& writes) {
  follow_verdict(status, evidence, now, writes);
  const DesiredState state = desired(status, evidence, publication(ending, now), now);
  rank_map_.update(state, evidence, context_.map_refresh_period, context_.leading_since, now);

  const std::string diagnosis = keeper_.verdict() != nullptr ? keeper_.header().name : "";
  std::size_t index = 0;
  for (auto entry = pods_.begin(); entry != pods_.end(); ++entry, ++index) {
    TrackedPod& tracked = entry->second;
    const DesiredPod& wanted = state.pods.at(index);
    // The second is an earlier leader's deadline, which the kubelet has yet to act on.
    const bool has_our_deadline = shows_our_deadline(tracked) ||
                                  (wanted.has_deadline && tracked.pod->past_deadline && !tracked.pod->peer.finished);
    if (has_our_deadline) note_our_ending(status, evidence, writes);
    if (tracked.gone_since) {
      tracked.writes = {};
      continue;
    }
    tracked.writes.diagnosis = diagnosis;
    write_marks(tracked, wanted.marks, now, writes);
    write_deadline(tracked, wanted.has_deadline, now, writes);
    write_straggler(tracked, wanted.is_straggler ? state.straggler : "", now, writes);
    rank_map_.write(tracked, state.map_holder == index, now, writes);
    write_pod_reports(tracked, context_.leading_since, now, writes);
  }
  keeper_.count(has_ended_job_, now);
}

}  // namespace whichrank::op
