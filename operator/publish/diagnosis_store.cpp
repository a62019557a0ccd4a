#include "operator/publish/diagnosis_store.h"

#include <algorithm>

namespace whichrank::op {
namespace {

std::string job_identity(const jobs::JobRef& job) { return job.kind + "/" + job.name + "/" + job.uid; }

}  // namespace

void DiagnosisStore::changed(const Json& object) {
  const Json& metadata = json_at(object, {"metadata"});
  const Json& job = json_at(object, {"spec", "job"});
  stored_[{json_string(metadata, {"namespace"}), json_string(metadata, {"name"})}] = {
      .uid = json_string(metadata, {"uid"}),
      .job = job_identity(
          {.kind = json_string(job, {"kind"}), .name = json_string(job, {"name"}), .uid = json_string(job, {"uid"})}),
      .published = published_from(object)};
}

void DiagnosisStore::deleted(const std::string& uid) {
  std::erase_if(stored_, [&](const auto& entry) { return entry.second.uid == uid; });
}

void DiagnosisStore::queued(const DiagnosisHeader& header, const Published& published) {
  Stored& stored = stored_[{header.kube_namespace, header.name}];
  stored.job = job_identity(header.job);
  stored.published = published;
}

const Published* DiagnosisStore::find(const std::string& kube_namespace, const std::string& name) const {
  const auto found = stored_.find({kube_namespace, name});
  return found == stored_.end() ? nullptr : &found->second.published;
}

std::string DiagnosisStore::find_repeat(const std::string& kube_namespace, const jobs::JobRef& job,
                                        const jobs::VerdictSummary& summary) const {
  if (summary.reason != reasons::kPreflightFailed) return "";
  const auto fault = [](const jobs::VerdictSummary& of) {
    return std::tie(of.reason, of.owner, of.culprit_node, of.cause);
  };
  for (auto entry = stored_.lower_bound({kube_namespace, ""});
       entry != stored_.end() && entry->first.first == kube_namespace; ++entry) {
    const Published& earlier = entry->second.published;
    if (!earlier.withdrawn && !entry->second.removing && entry->second.job == job_identity(job) &&
        fault(earlier.summary) == fault(summary))
      return entry->first.second;
  }
  return "";
}

std::map<std::string, std::optional<WallTime>> DiagnosisStore::epochs() const {
  std::map<std::string, std::optional<WallTime>> epochs;
  for (const auto& [name, stored] : stored_) {
    // The namespace is the object's own, so one tenant's Diagnosis cannot speak of another's job.
    std::optional<WallTime>& epoch = epochs[name.first + "/" + stored.published.job_key];
    epoch = std::max({epoch, stored.published.epoch, stored.published.recovered});
  }
  return epochs;
}

void DiagnosisStore::expire(const std::string& kube_namespace, const std::string& name) {
  const auto found = stored_.find({kube_namespace, name});
  if (found != stored_.end() && !found->second.published.withdrawn) found->second.published.expires = {};
}

void DiagnosisStore::remove_expired(const Now& now, Writes& writes) {
  for (auto& [name, stored] : stored_) {
    if (stored.published.expires > now.wall || stored.removing) continue;
    stored.removing = true;
    writes.push_back({.verb = Write::Verb::remove,
                      .key = "diagnosis/" + name.first + "/" + name.second,
                      .path = kube::object_path(kDiagnosisApi, name.first, "diagnoses", name.second)});
  }
  std::erase_if(stored_, [](const auto& entry) { return entry.second.removing && entry.second.uid.empty(); });
}

}  // namespace whichrank::op
