#include "operator/publish/verdict_publisher.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <ranges>

#include "lib/base/text.h"
#include "operator/publish/pod_writes.h"

namespace whichrank::op {
namespace {

constexpr std::size_t kLongestStem = 50;
// Events have names that repeat, so a later leader may post them again, but only while they are news.
constexpr Seconds kRepostEventsFor = 10min;
constexpr Seconds kLossInterval = 5s;
// After this the pods are told without the label that names the Diagnosis.
constexpr Seconds kLongestWaitForDiagnosis = 2s;

void append(Writes& writes, Writes more) { std::ranges::move(more, std::back_inserter(writes)); }

bool is_same_fault(const jobs::VerdictSummary& a, const jobs::VerdictSummary& b) {
  return a.dedup_key == b.dedup_key && (a.kind == VerdictKind::pause) == (b.kind == VerdictKind::pause);
}

// A large job's pods are not all rewritten for better wording.
bool differs_only_in_wording(const jobs::VerdictSummary& a, const jobs::VerdictSummary& b) {
  return is_same_fault(a, b) && a.owner == b.owner && a.certainty == b.certainty;
}

}  // namespace

std::string VerdictPublisher::name_from(const std::string& seed) const {
  std::string stem;
  for (const unsigned char c : job_.name.substr(0, kLongestStem)) {
    stem += std::isalnum(c) != 0 ? static_cast<char>(std::tolower(c)) : '-';
  }
  stem.erase(0, stem.find_first_not_of('-'));
  return fmt::format("{}-{:08x}", stem.empty() ? "job" : stem, stable_hash(seed) >> 32);
}

// The same on every replica that knows the same pods. Each later Diagnosis is named from the one before.
std::string VerdictPublisher::first_name() const {
  const auto oldest = std::ranges::min_element(pods_, {}, [](const auto& entry) { return entry.second.pod->created; });
  return name_from(oldest->first);
}

const WatchedDiagnosis* VerdictPublisher::stored(const std::string& name) const {
  return context_.diagnoses.find(kube_namespace_, name);
}

std::optional<judge::Standing> VerdictPublisher::adopt() {
  const auto take = [&](const std::string& name, WallTime not_before) {
    const WatchedDiagnosis* found = stored(name);
    // One from before the pod is named by a label that was copied from an earlier pod.
    if (found == nullptr || found->published.withdrawn || found->published.at < not_before) return false;
    name_ = name;
    published_ = found->published;
    verdict_ = found->verdict;
    return true;
  };
  for (const TrackedPod& tracked : std::views::values(pods_)) {
    if (tracked.is_left_behind()) continue;
    if (take(tracked.writes.diagnosis, {}) || take(tracked.pod->verdict_label, tracked.pod->created)) break;
  }
  for (std::string name = first_name(); !published_ && stored(name) != nullptr; name = name_from(name)) take(name, {});
  if (!published_) return std::nullopt;
  is_inherited_ = true;
  return judge::Standing{.verdict = verdict_,
                         .began = published_->began,
                         .given_at = published_->at,
                         .digests = published_->digests,
                         .is_inherited = true};
}

void VerdictPublisher::count_loss(Pods evidence, const Now& now) {
  if (!published_) return loss_counted_at_.reset();
  const Seconds elapsed = now.steady - loss_counted_at_.value_or(now.steady);
  if (loss_counted_at_ && elapsed < kLossInterval) return;
  loss_counted_at_ = now.steady;
  double gpus = 0;
  for (const judge::PodEvidence& pod : evidence) gpus += pod.is_running() ? pod.pod->gpus : 0;
  if (gpus > 0) context_.counters.loss(kube_namespace_, published_->summary, gpus * elapsed.count());
}

void VerdictPublisher::publish(const judge::JobStatus& status, const judge::Standing& standing, Pods evidence,
                               const Now& now, Writes& writes) {
  Published next = desired_diagnosis(status, standing, evidence);
  next.job_key = job_key_;
  next.expires = now.wall + context_.policy.diagnosis_lifetime;
  const bool says_nothing_new =
      published_ && next.summary == published_->summary && next.digests <= published_->digests;
  if (says_nothing_new) return;

  const bool is_new_fault = !published_ || !is_same_fault(next.summary, published_->summary);
  bool is_news = is_new_fault;
  if (published_) {
    next.began = published_->began;
  } else {
    context_.counters.verdict_delay(now.wall - next.began);
    context_.counters.loss(kube_namespace_, next.summary, next.gpus * (now.wall - next.began).count());
    named_at_ = now.steady;
    name_ = context_.diagnoses.find_repeat(kube_namespace_, job_, next.summary);
    is_news = name_.empty();
    if (is_news) {
      for (name_ = first_name(); stored(name_) != nullptr;) name_ = name_from(name_);
    } else {
      next.began = stored(name_)->published.began;
    }
  }
  published_ = next;
  is_inherited_ = false;
  ++revisions_;
  context_.diagnoses.want(header(), *standing.verdict, next, is_news);
  if (is_news) context_.counters.verdict(*standing.verdict);
  if (is_new_fault) append(writes, desired_events(status, evidence, header(), next.summary));
}

void VerdictPublisher::withdraw(WallTime recovered, Writes& writes) {
  const DiagnosisHeader withdrawn = header();
  Published last = std::exchange(published_, std::nullopt).value_or(Published());
  has_counted_ending_ = false;
  if (stored(name_) == nullptr) return;  // it has expired, or was deleted
  last.withdrawn = true;
  last.recovered = recovered;
  last.job_key = job_key_;  // the previous release wrote none
  if (is_inherited_) {
    context_.diagnoses.want_withdrawn(withdrawn, last);
  } else {
    context_.diagnoses.want(withdrawn, *verdict_, last, true);
  }
  append(writes, recovery_events(withdrawn, last.summary));
}

void VerdictPublisher::follow_verdict(const judge::JobStatus& status, Pods evidence, const Now& now, Writes& writes) {
  const std::optional<judge::Standing>& standing = status.memory.standing;
  const bool needs_diagnosis = standing && standing->verdict->kind != VerdictKind::pause;
  if (published_ && !needs_diagnosis) withdraw(status.memory.epoch.value_or(now.wall), writes);
  if (!standing) {
    verdict_.reset();
    summary_.reset();
    return;
  }
  has_spoken_ = true;
  if (standing->verdict != verdict_) {
    verdict_ = standing->verdict;
    if (needs_diagnosis) publish(status, *standing, evidence, now, writes);
    jobs::VerdictSummary summary = jobs::summary_of(*verdict_);
    if (!summary_ || pods_.size() <= kSmallJob || !differs_only_in_wording(summary, *summary_))
      summary_ = std::move(summary);
  } else if (!summary_ && published_) {
    summary_ = published_->summary;
    if (now.wall - published_->at < kRepostEventsFor)
      append(writes, desired_events(status, evidence, header(), *summary_));
  }

  // The Diagnosis of a job that has ended may be cleared away.
  const bool was_deleted = published_ && stored(name_) == nullptr && now.wall < published_->expires;
  if (was_deleted && std::ranges::any_of(evidence, &judge::PodEvidence::is_running)) {
    named_at_ = now.steady;
    ++revisions_;
    context_.diagnoses.want(header(), *verdict_, *published_, false);
  }
}

Publication VerdictPublisher::publication(const Now& now) const {
  Publication publication{.summary = summary_ ? &*summary_ : nullptr,
                          .has_spoken = has_spoken_,
                          .is_withdrawn =
                              [this](const std::string& name) {
                                const WatchedDiagnosis* found = stored(name);
                                return found != nullptr && found->published.withdrawn;
                              },
                          .ending = context_.policy.ending};
  if (!published_) return publication;
  using Presence = DiagnosisStore::Presence;
  const Presence presence = context_.diagnoses.presence(header());
  if (presence == Presence::stored) publication.diagnosis = name_;
  // The pods of a job that is over are not all rewritten when its Diagnosis expires or is cleared away.
  const bool has_gone = stored(name_) == nullptr;
  publication.keeps_marks =
      has_gone || (presence == Presence::on_its_way && now.steady - named_at_ < kLongestWaitForDiagnosis);
  return publication;
}

void VerdictPublisher::reconcile(const judge::JobStatus& status, Pods evidence, const Now& now, Writes& writes) {
  follow_verdict(status, evidence, now, writes);
  count_loss(evidence, now);
  const DesiredState state = desired(status, evidence, publication(now), now);
  rank_map_.update(state, evidence, context_.map_refresh_period, context_.leading_since, now);

  std::size_t index = 0;
  for (auto entry = pods_.begin(); entry != pods_.end(); ++entry, ++index) {
    TrackedPod& tracked = entry->second;
    const DesiredPod& wanted = state.pods.at(index);
    if (shows_our_deadline(tracked) && !std::exchange(has_counted_ending_, true)) context_.counters.ending();
    if (tracked.gone_since) {
      tracked.writes = {};
      continue;
    }
    tracked.writes.diagnosis = published_ ? name_ : "";
    write_marks(tracked, wanted.marks, now, writes);
    write_deadline(tracked, wanted.has_deadline, now, writes);
    write_straggler(tracked, wanted.is_straggler ? state.straggler : "", now, writes);
    rank_map_.write(tracked, state.map_holder == index, now, writes);
    write_pod_reports(tracked, context_.leading_since, now, writes);
  }
}

}  // namespace whichrank::op
