#include "operator/publish/diagnosis_keeper.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <ranges>

#include "lib/base/text.h"
#include "operator/publish/fault_signature.h"
#include "operator/publish/long_pause.h"

namespace whichrank::op {
namespace {

using RecordState = jobs::IncidentRecord::State;

constexpr std::size_t kLongestStem = 50;
constexpr Seconds kPauseRewordingInterval = 1min;  // a rank that saves a checkpoint is on another line at each look
// Without a UID, a job that is submitted again under its name looks like the same job.
constexpr Seconds kLongestGapWithoutUid = 1h;

Published without_incident(Published published) {
  published.incident.reset();
  return published;
}

// A Diagnosis from before the pod is named by a label that was copied from an earlier pod, unless the pod has joined
// it.
bool may_be_about(const Published& published, const jobs::Pod& pod) {
  if (published.at >= pod.created) return true;
  const auto began_since = [&](const jobs::Occurrence& each) { return each.began >= pod.created; };
  return published.incident && std::ranges::any_of(published.incident->occurrences, began_since);
}

}  // namespace

std::string DiagnosisKeeper::name_from(const std::string& seed) const {
  std::string stem;
  for (const unsigned char c : job_.name.substr(0, kLongestStem)) {
    stem += std::isalnum(c) != 0 ? static_cast<char>(std::tolower(c)) : '-';
  }
  stem.erase(0, stem.find_first_not_of('-'));
  return fmt::format("{}-{:08x}", stem.empty() ? "job" : stem, stable_hash(seed) >> 32);
}

// The same on every replica that knows the same pods, so names and ids are made from it.
const std::string& DiagnosisKeeper::oldest_pod() const {
  return std::ranges::min_element(pods_, {}, [](const auto& entry) { return entry.second.pod->created; })->first;
}

std::string DiagnosisKeeper::own_id() const {
  return fmt::format("{:012x}", stable_hash(oldest_pod()) & 0xffff'ffff'ffff);
}

const WatchedDiagnosis* DiagnosisKeeper::stored(const std::string& name) const {
  return context_.diagnoses.find(kube_namespace_, name);
}

const jobs::IncidentRecord* DiagnosisKeeper::incident() const {
  const WatchedDiagnosis* found = published_ ? stored(name_) : nullptr;
  return found != nullptr && found->published.incident ? &*found->published.incident : nullptr;
}

jobs::Occurrence DiagnosisKeeper::occurrence() const {
  return {.id = id_,
          .job_key = job_key_,
          .culprit = verdict_->culprits.empty() ? Culprit() : verdict_->culprits.front(),
          .began = whole_seconds(published_->began)};
}

Share DiagnosisKeeper::share(const Now& now) const {
  return share_of(pods_, std::max(published_->began, counts_from_), context_.stop_notices, now.wall);
}

bool DiagnosisKeeper::take(const WatchedDiagnosis* found) {
  if (found == nullptr || found->published.withdrawn) return false;
  if (const auto& record = found->published.incident) {
    const auto has_recovered = [&](const jobs::Occurrence& each) { return each.id == id_ && each.recovered; };
    if (find_occurrence(*record, id_) == nullptr && std::ranges::any_of(record->occurrences, has_recovered))
      return false;
  }
  name_ = found->header.name;
  published_ = without_incident(found->published);
  verdict_ = found->verdict;
  return true;
}

// Its hours so far are in the Diagnosis that it has taken up, whether or not that lists it.
void DiagnosisKeeper::find_own_place() {
  const Published& found = stored(name_)->published;
  jobs::IncidentRecord record = found.incident.value_or(jobs::incident_until(found.began, found.at, found.gpus));
  const jobs::Occurrence* own = find_occurrence(record, id_);
  if (own == nullptr || own->job_key != job_key_) {
    // The pod that the id was made from may have gone.
    const auto last = std::find_if(record.occurrences.rbegin(), record.occurrences.rend(),
                                   [&](const auto& each) { return each.job_key == job_key_ && !each.recovered; });
    own = last == record.occurrences.rend() ? nullptr : &*last;
  }
  if (own == nullptr && (pods_.size() > 1 || record.occurrences.empty())) {
    // An earlier release wrote it, or its occurrences have turned out to be the pods of this one gang.
    record.count = 1;
    record.occurrences = {occurrence()};
    return context_.diagnoses.amend(header(), std::move(record));
  }
  if (own != nullptr) id_ = own->id;
  is_first_ = own != nullptr && own == record.occurrences.data();
  if (is_first_) return;

  const PodState& pod = pods_.begin()->second.pod->state;
  Verdict verdict = *verdict_;
  if (!verdict.culprits.empty()) verdict.culprits = {own != nullptr ? own->culprit : Culprit{{}, pod.pod, pod.node}};
  verdict_ = std::make_shared<const Verdict>(std::move(verdict));
  published_->summary = jobs::summary_of(*verdict_);
  // Without its own beginning, only what it holds from now on is counted.
  published_->began = own != nullptr ? own->began : record.counted_until;
  published_->at = std::max(published_->at, published_->began);
}

std::optional<judge::Standing> DiagnosisKeeper::adopt() {
  id_ = own_id();
  for (const TrackedPod& tracked : std::views::values(pods_)) {
    if (tracked.is_left_behind()) continue;
    const WatchedDiagnosis* labelled = stored(tracked.pod->verdict_label);
    if (labelled != nullptr && !may_be_about(labelled->published, *tracked.pod)) labelled = nullptr;
    if (take(stored(tracked.writes.diagnosis)) || take(labelled)) break;
  }
  const bool runs = std::ranges::any_of(pods_, [](const auto& entry) { return !entry.second.pod->peer.finished; });
  const auto is_own = [&](const WatchedDiagnosis& each) {
    const std::optional<jobs::IncidentRecord>& record = each.published.incident;
    if (!record) return each.header.name == name_from(oldest_pod());
    if (record->occurrences.empty()) return false;
    const jobs::Occurrence& first = record->occurrences.front();
    if (each.published.summary.kind != VerdictKind::pause) return first.id == id_ && !first.recovered;
    // No label names the Diagnosis of a pause.
    if (!runs) return first.id == id_;
    return record->state != RecordState::over && first.job_key == job_key_ &&
           pods_.at(oldest_pod()).pod->created <= each.published.at;
  };
  if (!published_ && !take(context_.diagnoses.find_standing(kube_namespace_, is_own))) return std::nullopt;

  is_inherited_ = true;
  find_own_place();
  if (is_pause()) return std::nullopt;
  return judge::Standing{.verdict = verdict_,
                         .began = published_->began,
                         .given_at = published_->at,
                         .digests = published_->digests,
                         .is_inherited = true};
}

void DiagnosisKeeper::store(jobs::IncidentRecord incident, bool is_news, const Now& now) {
  if (incident.state != RecordState::paused) ++revisions_;
  stored_at_ = now.steady;
  published_->job_key = job_key_;
  published_->expires = now.wall + context_.policy.diagnosis_lifetime;
  Published whole = *published_;
  whole.incident = std::move(incident);
  context_.diagnoses.want(header(), *verdict_, whole, is_news);
}

// Under `name_`, unless another Diagnosis has that. Each later name is made from the one before.
void DiagnosisKeeper::create(RecordState state, const std::string& fault, bool is_news, const Now& now) {
  while (stored(name_) != nullptr) name_ = name_from(name_);
  named_at_ = now.steady;
  is_first_ = true;
  store({.state = state,
         .counted_until = whole_seconds(std::max(published_->began, counts_from_)),
         .fault = fault,
         .occurrences = {occurrence()}},
        is_news, now);
  context_.diagnoses.tally(header())->must_be_stored = true;
}

bool DiagnosisKeeper::join_repeat(const std::string& fault, WallTime counts_from, const Now& now) {
  const WatchedDiagnosis* earlier =
      context_.diagnoses.find_standing(kube_namespace_, [&](const WatchedDiagnosis& each) {
        const std::optional<jobs::IncidentRecord>& record = each.published.incident;
        if (!record || record->fault != fault || each.header.job.uid != job_.uid) return false;
        return !job_.uid.empty() || record->ended.value_or(now.wall) > published_->began - kLongestGapWithoutUid;
      });
  if (earlier == nullptr) return false;
  name_ = earlier->header.name;
  counts_from_ = counts_from;
  named_at_ = now.steady;
  published_->expires = earlier->published.expires;
  jobs::IncidentRecord record = *incident();
  if (find_occurrence(record, id_) == nullptr)
    add_occurrence(record, occurrence(), share(now).gpu_seconds({}, record.counted_until));
  is_first_ = record.occurrences.front().id == id_;
  context_.diagnoses.amend(header(), std::move(record));
  return true;
}

void DiagnosisKeeper::publish(const judge::JobStatus& status, const judge::Standing& standing, Pods evidence,
                              const Now& now, Writes& writes) {
  Published next = desired_diagnosis(status, standing, evidence);
  const Published* before = verdict();
  verdict_ = standing.verdict;
  if (before != nullptr && next.summary == before->summary && next.digests <= before->digests) return;

  const bool is_new_fault = before == nullptr || next.summary.dedup_key != before->summary.dedup_key;
  const std::string fault = fault_signature(job_, *verdict_, evidence);
  std::optional<jobs::IncidentRecord> record;
  if (incident() != nullptr) record = *incident();
  if (record && is_pause() && next.summary.kind == VerdictKind::failure) record->stall = published_->summary.sentence;
  if (published_) next.began = std::min(next.began, published_->began);
  if (before != nullptr) next.began = before->began;
  const bool had_failed = before != nullptr && before->summary.kind == VerdictKind::failure;
  if (before == nullptr) context_.counters.verdict_delay(now.wall - next.began);
  if (!published_) id_ = own_id();
  if (published_) next.expires = published_->expires;
  published_ = std::move(next);
  is_inherited_ = false;

  if (record && record->count > 1 && record->fault != fault) {
    counts_from_ = record->counted_until;
    remove_occurrence(*record, id_);
    context_.diagnoses.amend(header(), *std::exchange(record, std::nullopt));
  }
  // A Diagnosis of its own gives way to an earlier one if it is of a pause, or of a failure that is now better known.
  const bool gives_way =
      record && record->stall.empty() && record->fault != fault && (record->state == RecordState::paused || had_failed);
  const std::string own_name = name_;
  const bool is_counted = record && record->state != RecordState::paused;
  const WallTime counts_from = is_counted ? record->counted_until : counts_from_;
  bool is_news = is_new_fault;
  if ((!record || gives_way) && join_repeat(fault, counts_from, now)) {
    if (record) context_.diagnoses.want_removed(kube_namespace_, own_name, name_);
    is_news = false;
  } else if (!record) {
    name_ = name_from(oldest_pod());
    create(RecordState::open, fault, is_news = true, now);
  } else if (is_first_) {
    is_news &= record->count == 1;
    if (record->state == RecordState::paused) record->state = RecordState::open;
    record->fault = fault;
    if (!record->occurrences.empty()) record->occurrences.front().culprit = occurrence().culprit;
    store(*std::move(record), is_news, now);
  } else {
    is_news = false;
  }
  if (is_news) context_.counters.verdict(*verdict_);
  if (is_new_fault) append(writes, desired_events(status, evidence, header(), published_->summary));
}

void DiagnosisKeeper::give_last_share(const Share& last, const Now& now) {
  if (const jobs::IncidentRecord* record = incident()) {
    Tally& tally = *context_.diagnoses.tally(header());
    tally.add(last, record->counted_until, now.wall);
    tally.must_be_stored = true;
  }
  published_.reset();
  verdict_.reset();
  counts_from_ = {};
  is_inherited_ = false;
}

void DiagnosisKeeper::withdraw(WallTime recovered, const Now& now, Writes& writes) {
  if (incident() != nullptr && !stored(name_)->published.withdrawn) {
    Published last = stored(name_)->published;
    last.withdrawn = recover_occurrence(*last.incident, id_, job_key_, recovered);
    if (last.withdrawn) {
      last.recovered = recovered;
      if (last.job_key.empty()) last.job_key = job_key_;  // the first release wrote none
      if (is_inherited_ || !is_first_) {
        context_.diagnoses.want_withdrawn(header(), last);
      } else {
        context_.diagnoses.want(header(), *verdict_, last, true);
      }
      append(writes, recovery_events(header(), last.summary));
    } else {
      context_.diagnoses.amend(header(), *std::move(last.incident));
    }
  }
  Share last = share(now);
  last.cut_at(recovered);
  give_last_share(last, now);
}

void DiagnosisKeeper::follow_pause(const judge::JobStatus& status, Pods evidence, const Now& now) {
  const std::optional<judge::Standing>& standing = status.memory.standing;
  if (!published_) {
    if (!is_long_pause(status)) return;
    verdict_ = standing->verdict;
    published_ = desired_diagnosis(status, *standing, evidence);
    published_->began = std::min(standing->began, now.wall - status.still_for);
    published_->at = whole_seconds(now.wall);
    id_ = own_id();
    name_ = name_from(oldest_pod());
    return create(RecordState::paused, "", false, now);
  }

  const bool is_provisional = incident() != nullptr && incident()->state == RecordState::paused;
  if (has_gone_on_since(status, pods_, published_->at, now)) {
    if (is_provisional) context_.diagnoses.want_removed(kube_namespace_, name_);
    Share last = share(now);
    const std::optional<Ending> stop = last.ending;
    last.cut_at(now.wall);
    if (stop) std::tie(last.ending->how, last.ending->by) = std::tie(stop->how, stop->by);
    return give_last_share(last, now);
  }
  if (!is_provisional) return;

  jobs::IncidentRecord record = *incident();
  if (was_stopped_since(pods_, published_->at)) {
    record.state = RecordState::open;
    context_.counters.verdict_delay(published_->at - published_->began);
    context_.counters.verdict(*verdict_);
  } else {
    // What ranks do as they are stopped is not about the stall, so only a job that is left alone revises it.
    const bool has_news = status.state.word() == judge::JobState::Word::paused && standing->verdict != verdict_ &&
                          (!standing->verdict->culprits.empty() || verdict_->culprits.empty());
    if (has_news) verdict_ = standing->verdict;
    const bool names_first_culprit =
        published_->summary.culprit_pods.empty() && has_news && !verdict_->culprits.empty();
    if (!names_first_culprit && now.steady - stored_at_ < kPauseRewordingInterval) return;
    stored_at_ = now.steady;
    if (jobs::summary_of(*verdict_) == published_->summary) return;
  }
  published_->summary = jobs::summary_of(*verdict_);
  record.occurrences = {occurrence()};
  store(std::move(record), false, now);
}

void DiagnosisKeeper::follow(const judge::JobStatus& status, Pods evidence, const Now& now, Writes& writes) {
  const std::optional<judge::Standing>& standing = status.memory.standing;
  if (!standing || standing->verdict->kind == VerdictKind::pause) {
    if (verdict() != nullptr) withdraw(status.memory.epoch.value_or(now.wall), now, writes);
    return follow_pause(status, evidence, now);
  }
  // The Diagnosis of a job that has ended may expire, or be cleared away.
  if (verdict() != nullptr && stored(name_) == nullptr) {
    const bool runs = std::ranges::any_of(evidence, &judge::PodEvidence::is_running);
    if (!runs || (now.wall >= published_->expires && !share(now).is_held())) return;
    create(RecordState::open, fault_signature(job_, *verdict_, evidence), false, now);
  }
  if (standing->verdict != verdict_) publish(status, *standing, evidence, now, writes);

  // The first occurrence has left for a Diagnosis of its own, and its verdict must go with it.
  const jobs::IncidentRecord* record = incident();
  if (!is_first_ && record != nullptr && !record->occurrences.empty() && record->occurrences.front().id == id_ &&
      !record->occurrences.front().recovered && !is_inherited_) {
    is_first_ = true;
    store(*record, false, now);
  }
}

void DiagnosisKeeper::count(bool is_ended_by_us, const Now& now) {
  const jobs::IncidentRecord* record = incident();
  if (record == nullptr) return;
  Share own = share(now);
  if (is_ended_by_us) own.ending = {"ended", kEndedByWhichrank, own.ending ? own.ending->at : whole_seconds(now.wall)};
  context_.diagnoses.tally(header())->add(own, record->counted_until, now.wall);
}

}  // namespace whichrank::op
