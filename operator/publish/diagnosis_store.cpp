#include "operator/publish/diagnosis_store.h"

#include <algorithm>
#include <ranges>

#include "lib/base/text.h"

namespace whichrank::op {
namespace {

Write diagnosis_write(const DiagnosisHeader& header, Write::Verb verb) {
  return {.verb = verb,
          .priority = verb == Write::Verb::remove ? Write::Priority::routine : Write::Priority::diagnosis,
          .key = "diagnosis/" + header.kube_namespace + "/" + header.name,
          .path = kube::object_path(kDiagnosisApi, header.kube_namespace, "diagnoses", header.name)};
}

// A failure may be kept for a week, and only a stall has its evidence joined to a later verdict.
// This is all that decides whether a later verdict may replace it, and all that its pods are told.
Verdict without_evidence(Verdict verdict) {
  return {.reason = std::move(verdict.reason),
          .kind = verdict.kind,
          .owner = verdict.owner,
          .certainty = verdict.certainty,
          .summary = std::move(verdict.summary),
          .next = std::move(verdict.next),
          .culprits = std::move(verdict.culprits),
          .causes = std::move(verdict.causes),
          .waiting_code = std::move(verdict.waiting_code),
          .last_step = verdict.last_step,
          .failed_at = verdict.failed_at};
}

}  // namespace

WatchedDiagnosis watched_diagnosis(const Json& object) {
  const Json& metadata = json_at(object, {"metadata"});
  const Json& job = json_at(object, {"spec", "job"});
  WatchedDiagnosis diagnosis{.header = {.kube_namespace = json_string(metadata, {"namespace"}),
                                        .name = json_string(metadata, {"name"}),
                                        .job = {.kind = json_string(job, {"kind"}),
                                                .name = json_string(job, {"name"}),
                                                .uid = json_string(job, {"uid"})}},
                             .uid = json_string(metadata, {"uid"}),
                             .published = published_from(object)};
  if (diagnosis.published.withdrawn) return diagnosis;
  Verdict verdict = verdict_from_json(json_at(object, {"status"}));
  if (verdict.kind == VerdictKind::failure) verdict = without_evidence(std::move(verdict));
  diagnosis.verdict = std::make_shared<const Verdict>(std::move(verdict));
  return diagnosis;
}

void DiagnosisStore::changed(WatchedDiagnosis diagnosis) {
  Entry& entry = entries_[{diagnosis.header.kube_namespace, diagnosis.header.name}];
  entry.watched = std::move(diagnosis);
}

void DiagnosisStore::deleted(const std::string& uid) {
  const auto found = std::ranges::find_if(
      entries_, [&](const auto& entry) { return entry.second.watched && entry.second.watched->uid == uid; });
  if (found == entries_.end()) return;
  Entry& entry = found->second;
  entry.watched.reset();
  entry.was_accepted = false;
  if (entry.is_removed || !entry.wanted || entry.wanted->write.verb != Write::Verb::apply) entries_.erase(found);
}

void DiagnosisStore::forget_wanted() {
  std::erase_if(entries_, [](const auto& entry) { return !entry.second.watched; });
  for (Entry& entry : std::views::values(entries_)) entry = {.watched = std::move(entry.watched)};
}

void DiagnosisStore::want(WatchedDiagnosis diagnosis, Write::Verb verb, Json body, bool is_news) {
  Entry& entry = entries_[{diagnosis.header.kube_namespace, diagnosis.header.name}];
  Write write = diagnosis_write(diagnosis.header, verb);
  write.notify = is_news || (entry.wanted && entry.wanted->write.notify);
  const std::uint64_t hash = stable_hash(dump_json(body));
  write.body = std::move(body);
  entry.wanted = std::make_unique<Wanted>(Wanted{std::move(diagnosis), std::move(write), hash});
  entry.is_removed = false;
}

void DiagnosisStore::want(const DiagnosisHeader& header, const Verdict& verdict, const Published& published,
                          bool is_news) {
  const Json object = parse_json(dump_json(diagnosis_object(header, verdict, published))).value_or({});
  want(watched_diagnosis(object), Write::Verb::apply, object, is_news);
}

void DiagnosisStore::want_withdrawn(const DiagnosisHeader& header, const Published& published) {
  const Json patch = withdrawal_patch(header, published);
  const std::unique_ptr<Wanted>& unwritten = entries_.at({header.kube_namespace, header.name}).wanted;
  Json body = unwritten ? unwritten->write.body : patch;
  body.merge_patch(patch);
  want({.header = header, .published = published}, unwritten ? unwritten->write.verb : Write::Verb::merge_patch,
       std::move(body), true);
}

void DiagnosisStore::want_removed(const std::string& kube_namespace, const std::string& name) {
  const auto found = entries_.find({kube_namespace, name});
  if (found != entries_.end() && !found->second.latest().published.withdrawn) found->second.is_removed = true;
}

void DiagnosisStore::write_difference(Entry& entry, const Now& now, Writes& writes) {
  entry.was_accepted |= entry.slot.is_accepted();
  entry.is_removed |= entry.latest().published.expires <= now.wall;
  if (entry.is_removed) {
    if (entry.slot.is_due(0, false, now.steady))
      entry.slot.issue(diagnosis_write(entry.latest().header, Write::Verb::remove), writes);
    return;
  }
  if (!entry.wanted) return;
  const Published& wanted = entry.wanted->diagnosis.published;
  const bool is_shown =
      entry.watched && (wanted.withdrawn ? entry.watched->published.withdrawn : entry.watched->published == wanted);
  if (entry.slot.is_due(entry.wanted->hash, is_shown, now.steady)) {
    entry.slot.issue(entry.wanted->write, writes);
    entry.wanted->write.notify = false;
  } else if (is_shown && !entry.slot.is_pending()) {
    entry.wanted.reset();
  }
}

void DiagnosisStore::reconcile(const Now& now, Writes& writes) {
  // No watch will say that one has gone which it never showed.
  std::erase_if(entries_, [](const auto& named) {
    const Entry& entry = named.second;
    return entry.is_removed && !entry.watched && !entry.was_accepted && entry.slot.has_failed();
  });
  for (Entry& entry : std::views::values(entries_)) write_difference(entry, now, writes);
}

const WatchedDiagnosis* DiagnosisStore::find(const std::string& kube_namespace, const std::string& name) const {
  const auto found = entries_.find({kube_namespace, name});
  return found == entries_.end() ? nullptr : &found->second.latest();
}

DiagnosisStore::Presence DiagnosisStore::presence(const DiagnosisHeader& header) const {
  const auto found = entries_.find({header.kube_namespace, header.name});
  if (found == entries_.end()) return Presence::absent;
  const Entry& entry = found->second;
  if (entry.watched || entry.was_accepted || entry.slot.is_accepted()) return Presence::stored;
  return entry.slot.has_failed() ? Presence::absent : Presence::on_its_way;
}

std::string DiagnosisStore::uid_of(const DiagnosisHeader& header) const {
  const auto found = entries_.find({header.kube_namespace, header.name});
  if (found == entries_.end()) return "";
  const std::optional<WatchedDiagnosis>& watched = found->second.watched;
  return watched ? watched->uid : "";
}

std::string DiagnosisStore::find_repeat(const std::string& kube_namespace, const jobs::JobRef& job,
                                        const jobs::VerdictSummary& summary) const {
  if (summary.reason != reasons::kPreflightFailed) return "";
  // Not the job key, which in a Job of independent pods is one pod's.
  const auto fault = [](const jobs::JobRef& of_job, const jobs::VerdictSummary& of) {
    return std::tie(of_job.kind, of_job.name, of_job.uid, of.reason, of.owner, of.culprit_node, of.cause);
  };
  for (auto entry = entries_.lower_bound({kube_namespace, ""});
       entry != entries_.end() && entry->first.first == kube_namespace; ++entry) {
    const WatchedDiagnosis& earlier = entry->second.latest();
    const bool stands = !earlier.published.withdrawn && !entry->second.is_removed;
    if (stands && fault(earlier.header.job, earlier.published.summary) == fault(job, summary))
      return entry->first.second;
  }
  return "";
}

std::map<std::string, std::optional<WallTime>> DiagnosisStore::epochs() const {
  std::map<std::string, std::optional<WallTime>> epochs;
  for (const auto& [name, entry] : entries_) {
    const Published& published = entry.latest().published;
    // The namespace is the object's own, so one tenant's Diagnosis cannot speak of another's job.
    std::optional<WallTime>& epoch = epochs[name.first + "/" + published.job_key];
    epoch = std::max({epoch, published.epoch, published.recovered});
  }
  return epochs;
}

}  // namespace whichrank::op
