#include "operator/publish/diagnosis_store.h"

#include <algorithm>
#include <ranges>

#include "lib/base/text.h"
#include "operator/publish/rank_map_publisher.h"

namespace whichrank::op {
namespace {

// An incident that no pod has had a share in for this long has lost them all. Until then, the watch may still bring
// an earlier leader's last count.
constexpr Seconds kLongestWithoutPods = WriteSlot::kWatchLag;

bool is_ongoing(const Published& published) {
  return published.incident && published.incident->state != jobs::IncidentRecord::State::over;
}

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
  diagnosis.header.job.owner = json_string(job, {"owner"});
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

DiagnosisStore::Wanted& DiagnosisStore::want(WatchedDiagnosis diagnosis, Write::Verb verb, Json body, bool is_news) {
  Entry& entry = entries_[{diagnosis.header.kube_namespace, diagnosis.header.name}];
  const bool is_new = !entry.wanted && !entry.watched;
  if (const auto& incident = diagnosis.published.incident; incident && (is_new || entry.latest().published.incident)) {
    const double before = is_new ? 0 : entry.latest().published.incident->counted_gpu_seconds();
    const double gained = incident->counted_gpu_seconds() - before;
    if (gained > 0) loss_(diagnosis.header.kube_namespace, diagnosis.published.summary, gained);
  }
  Write write = diagnosis_write(diagnosis.header, verb);
  write.notify = is_news || (entry.wanted && entry.wanted->write.notify);
  const std::uint64_t hash = stable_hash(dump_json(body));
  write.body = std::move(body);
  entry.wanted = std::make_unique<Wanted>(Wanted{std::move(diagnosis), std::move(write), hash});
  entry.is_removed = false;
  return *entry.wanted;
}

void DiagnosisStore::want(const DiagnosisHeader& header, const Verdict& verdict, const Published& published,
                          bool is_news) {
  const Json object = parse_json(dump_json(diagnosis_object(header, verdict, published))).value_or({});
  want(watched_diagnosis(object), Write::Verb::apply, object, is_news);
}

// One write carries all that is wanted of an object, so no older count can overtake a newer one.
void DiagnosisStore::want_patched(Entry& entry, Published published, Json patch, Write::Priority priority) {
  patch.merge_patch({{"spec", incident_patch(published)["spec"]}});
  const Write* unwritten = entry.wanted ? &entry.wanted->write : nullptr;
  const Write::Verb verb = unwritten != nullptr ? unwritten->verb : Write::Verb::merge_patch;
  Json body = unwritten != nullptr ? unwritten->body : Json::object();
  body.merge_patch(patch);
  if (verb == Write::Verb::apply) {
    body.merge_patch(incident_patch(published));
  } else {
    body["status"]["incident"] = incident_patch(published)["status"]["incident"];  // with its nulls
  }
  if (unwritten != nullptr) priority = std::min(priority, unwritten->priority);

  WatchedDiagnosis diagnosis = entry.latest();
  diagnosis.published = std::move(published);
  // As the watch will show it.
  diagnosis.published.incident = jobs::stored_incident(body);
  diagnosis.published.expires = whole_seconds(diagnosis.published.expires);
  if (diagnosis.published.withdrawn) diagnosis.verdict.reset();
  want(std::move(diagnosis), verb, std::move(body), false).write.priority = priority;
}

void DiagnosisStore::want_withdrawn(const DiagnosisHeader& header, const Published& published) {
  Entry& entry = entries_.at({header.kube_namespace, header.name});
  want_patched(entry, published, withdrawal_patch(header, published), Write::Priority::diagnosis);
  entry.wanted->write.notify = true;
}

void DiagnosisStore::amend(const DiagnosisHeader& header, jobs::IncidentRecord incident) {
  Entry& entry = entries_.at({header.kube_namespace, header.name});
  Published published = entry.latest().published;
  if (entry.is_removed || published.incident == incident) return;
  published.incident = std::move(incident);
  want_patched(entry, std::move(published), Json::object(), Write::Priority::diagnosis);
}

Tally* DiagnosisStore::tally(const DiagnosisHeader& header) {
  const auto found = entries_.find({header.kube_namespace, header.name});
  if (found == entries_.end()) return nullptr;
  std::optional<Tally>& tally = found->second.tally;
  return tally ? &*tally : &tally.emplace();
}

void DiagnosisStore::want_removed(const std::string& kube_namespace, const std::string& name, const std::string& heir) {
  const auto found = entries_.find({kube_namespace, name});
  if (found == entries_.end() || found->second.is_removed || found->second.latest().published.withdrawn) return;
  const std::optional<jobs::IncidentRecord>& incident = found->second.latest().published.incident;
  if (const double cost = incident ? incident->counted_gpu_seconds() : 0; cost > 0) {
    const WatchedDiagnosis* kept = find(kube_namespace, heir);
    if (kept == nullptr || !kept->published.incident || kept->published.summary.kind == VerdictKind::pause) return;
    jobs::IncidentRecord sum = *kept->published.incident;
    sum.gpu_seconds += cost;
    amend(DiagnosisHeader(kept->header), std::move(sum));
  }
  found->second.is_removed = true;
}

void DiagnosisStore::settle(Entry& entry, Seconds interval, const Now& now) {
  const std::optional<Tally> tally = std::exchange(entry.tally, std::nullopt);
  const Published& stored = entry.latest().published;
  if (tally || !is_ongoing(stored)) entry.without_pods_since.reset();
  if (entry.is_removed || !stored.incident || (!tally && !is_ongoing(stored))) return;

  std::optional<jobs::IncidentRecord> next;
  if (tally) {
    next = settled(*stored.incident, *tally, interval, now.wall);
  } else if (!entry.without_pods_since) {
    entry.without_pods_since = now.steady;
  } else if (now.steady - *entry.without_pods_since >= kLongestWithoutPods) {
    next = abandoned(*stored.incident);
  }
  if (!next || next == stored.incident) return;
  const auto kind_of = [](const jobs::IncidentRecord& of) { return std::tie(of.state, of.gpus_held, of.how, of.by); };
  const bool is_only_count = kind_of(*next) == kind_of(*stored.incident);
  Published published = stored;
  published.expires = now.wall + lifetime_;
  published.incident = *std::move(next);
  want_patched(entry, std::move(published), Json::object(),
               is_only_count ? Write::Priority::routine : Write::Priority::diagnosis);
}

void DiagnosisStore::write_difference(Entry& entry, const Now& now, Writes& writes) {
  entry.was_accepted |= entry.slot.is_accepted();
  entry.is_removed |= entry.latest().published.expires <= now.wall && !is_ongoing(entry.latest().published);
  if (entry.is_removed) {
    if (entry.slot.is_due(0, false, now.steady))
      entry.slot.issue(diagnosis_write(entry.latest().header, Write::Verb::remove), writes);
    return;
  }
  if (!entry.wanted) return;
  const Published& wanted = entry.wanted->diagnosis.published;
  const Published* shown = entry.watched ? &entry.watched->published : nullptr;
  const bool is_shown = shown != nullptr &&
                        (wanted.withdrawn ? shown->withdrawn && shown->incident == wanted.incident : *shown == wanted);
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
  const auto ongoing =
      std::ranges::count_if(entries_, [](const auto& named) { return is_ongoing(named.second.latest().published); });
  const Seconds interval = map_refresh_period(ongoing, writes_per_second_);
  for (Entry& entry : std::views::values(entries_)) {
    settle(entry, interval, now);
    write_difference(entry, now, writes);
  }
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

const WatchedDiagnosis* DiagnosisStore::find_standing(const std::string& kube_namespace,
                                                      const std::function<bool(const WatchedDiagnosis&)>& test) const {
  for (auto entry = entries_.lower_bound({kube_namespace, ""});
       entry != entries_.end() && entry->first.first == kube_namespace; ++entry) {
    const WatchedDiagnosis& each = entry->second.latest();
    if (!each.published.withdrawn && !entry->second.is_removed && test(each)) return &each;
  }
  return nullptr;
}

std::map<std::string, std::optional<WallTime>> DiagnosisStore::epochs() const {
  std::map<std::string, std::optional<WallTime>> epochs;
  for (const auto& [name, entry] : entries_) {
    const Published& published = entry.latest().published;
    // The namespace is the object's own, so one tenant's Diagnosis cannot speak of another's job.
    std::optional<WallTime>& epoch = epochs[name.first + "/" + published.job_key];
    epoch = std::max({epoch, published.epoch, published.recovered});
    if (!published.incident) continue;
    for (const jobs::Occurrence& occurrence : published.incident->occurrences) {
      std::optional<WallTime>& own = epochs[name.first + "/" + occurrence.job_key];
      own = std::max(own, occurrence.recovered);
    }
  }
  return epochs;
}

}  // namespace whichrank::op
