#include "cli/job/record.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "cli/cluster/coverage.h"
#include "lib/base/clock.h"
#include "lib/jobs/attempts.h"
#include "lib/jobs/kind_rules.h"
#include "lib/jobs/pod.h"
#include "lib/jobs/refusals.h"
#include "lib/model/names.h"

namespace whichrank::cli {
namespace {

struct ListedPod {
  jobs::Pod pod;
  Json object;
};

using Attempt = std::vector<ListedPod>;  // oldest pod first

const std::string& name_of(const ListedPod& listed) { return listed.pod.state.pod; }

Result<std::vector<ListedPod>> listed_pods(Result<Json> objects) {
  if (!objects) return objects.error();
  std::vector<ListedPod> pods;
  for (Json& object : *objects) pods.push_back({jobs::pod_of(object), std::move(object)});
  std::ranges::sort(pods, {}, [](const ListedPod& m) { return std::tie(m.pod.created, m.pod.state.pod); });
  return pods;
}

Result<std::vector<ListedPod>> pods_called(const Kubectl& kubectl, const jobs::JobName& name) {
  auto pods = listed_pods(kubectl.list(
      {"pods", name.is_pod() ? "--field-selector=metadata.name=" + name.name : "--selector=" + name.selector()}));
  if (!pods || name.is_pod()) return pods;
  // Several kinds may share a label, and the pods of some have none with the job's name.
  std::erase_if(*pods, [&](const ListedPod& listed) {
    if (name.is_deployment()) return jobs::rules::deployment_of(jobs::PodMarks(listed.object)) != name.name;
    const jobs::JobRef& job = listed.pod.job;
    return !name.means(job.kind, job.name) && (job.selector == name.selector() || name.kind->label.empty());
  });
  return pods;
}

// What was named may be a part of a job, as a pod is, or a JobSet's Job.
Result<std::vector<ListedPod>> whole_job(const Kubectl& kubectl, const jobs::JobName& name) {
  auto pods = pods_called(kubectl, name);
  if (!pods || pods->empty() || name.is_deployment()) return pods;
  const jobs::JobRef newest = pods->back().pod.job;
  if (!newest.selector.empty() && newest.selector != name.selector()) {
    pods = listed_pods(kubectl.list({"pods", "--selector=" + newest.selector}));
    if (!pods) return pods;
  }
  std::erase_if(*pods, [&](const ListedPod& listed) {
    const jobs::JobRef& job = listed.pod.job;
    const bool is_namesake = !job.uid.empty() && !newest.uid.empty() && job.uid != newest.uid;
    return job.key != newest.key && (job.kind != newest.kind || job.name != newest.name || is_namesake);
  });
  return pods;
}

// Oldest first.
std::vector<Attempt> attempts_of(std::vector<ListedPod> pods, const Json& diagnoses) {
  std::map<std::string, std::optional<WallTime>> epochs;
  for (const Json& diagnosis : diagnoses) {
    std::optional<WallTime>& epoch = epochs[json_string(diagnosis, {"status", "job_key"})];
    epoch = std::max(epoch, epoch_in(diagnosis));
  }
  std::vector<Attempt> attempts;
  std::map<std::pair<std::string, std::string>, std::size_t> latest;
  for (ListedPod& listed : pods) {
    const jobs::Pod& pod = listed.pod;
    const std::optional<WallTime> epoch =
        std::max(epochs[jobs::job_key(pod, "")], epochs[jobs::job_key(pod, jobs::unit_of(pod, false))]);
    const auto [entry, is_new] = latest.try_emplace({pod.job.key, pod.job.attempt}, attempts.size());
    const auto precedes = [&](const ListedPod& earlier) { return jobs::begins_attempt_after(pod, earlier.pod, epoch); };
    if (is_new || std::ranges::any_of(attempts[entry->second], precedes)) {
      entry->second = attempts.size();
      attempts.emplace_back();
    }
    attempts[entry->second].push_back(std::move(listed));
  }
  return attempts;
}

bool has_failed(const Attempt& attempt) {
  return std::ranges::any_of(attempt, [](const ListedPod& listed) {
    return jobs::is_failure(listed.pod.state.outcome) ||
           !json_string(listed.object, {"metadata", "annotations", names::kDiagnosisAnnotation}).empty();
  });
}

Attempt& choose(std::vector<Attempt>& attempts, const jobs::JobName& name) {
  const auto holds_pod = [&](const Attempt& attempt) { return std::ranges::count(attempt, name.name, name_of) > 0; };
  const auto found = name.is_pod() ? std::find_if(attempts.rbegin(), attempts.rend(), holds_pod)
                                   : std::find_if(attempts.rbegin(), attempts.rend(), has_failed);
  return found == attempts.rend() ? attempts.back() : *found;
}

WallTime published_at(const Json& diagnosis) {
  return parse_time(json_string(diagnosis, {"status", "published"})).value_or(WallTime());
}

bool is_about(const Json& diagnosis, const jobs::JobName& name, const Attempt& attempt) {
  const Json& job = json_at(diagnosis, {"spec", "job"});
  if (attempt.empty()) {
    const auto is_this_pod = [&](const Json& culprit) { return json_string(culprit, {"pod"}) == name.name; };
    return name.means(json_string(job, {"kind"}), json_string(job, {"name"})) ||
           (name.is_pod() && std::ranges::any_of(json_array(diagnosis, {"status", "culprits"}), is_this_pod));
  }
  const std::string own_name = json_string(diagnosis, {"metadata", "name"});
  const auto points_here = [&](const ListedPod& listed) { return listed.pod.verdict_label == own_name; };
  if (!own_name.empty() && std::ranges::any_of(attempt, points_here)) return true;
  // Pods that recovered have lost their label.
  const std::string key = json_string(diagnosis, {"status", "job_key"});
  const auto has_recovered_from_it = [&](const ListedPod& listed) {
    const jobs::Pod& pod = listed.pod;
    const bool is_its_job = key == jobs::job_key(pod, "") || key == jobs::job_key(pod, jobs::unit_of(pod, false));
    return is_its_job && pod.created <= epoch_in(diagnosis);
  };
  if (std::ranges::any_of(attempt, has_recovered_from_it)) return true;

  const jobs::Pod& first = attempt.front().pod;
  if (name.is_pod() || json_string(job, {"kind"}) != first.job.kind || json_string(job, {"name"}) != first.job.name) {
    return false;
  }
  // One from before these pods counts only as the last failure of this very job, whose pods have been replaced.
  const std::string uid = json_string(job, {"uid"});
  const bool both_known = !uid.empty() && !first.job.uid.empty();
  if (both_known && uid != first.job.uid) return false;
  const bool is_pause = json_string(diagnosis, {"status", "kind"}) == to_string(VerdictKind::pause);
  return published_at(diagnosis) >= first.created || (both_known && !is_pause && !has_failed(attempt));
}

// The newest. One that a named pod points to goes first, since its job's other pods may have their own.
Json choose_diagnosis(const Json& diagnoses, const jobs::JobName& name, const Attempt& attempt) {
  const auto asked = name.is_pod() ? std::ranges::find(attempt, name.name, name_of) : attempt.end();
  const auto merit = [&](const Json* diagnosis) {
    const std::string own_name = json_string(*diagnosis, {"metadata", "name"});
    return std::pair(asked != attempt.end() && asked->pod.verdict_label == own_name, published_at(*diagnosis));
  };
  const Json* best = nullptr;
  for (const Json& diagnosis : diagnoses) {
    if (is_about(diagnosis, name, attempt) && (best == nullptr || merit(&diagnosis) >= merit(best))) best = &diagnosis;
  }
  return best == nullptr ? Json() : *best;
}

// Only a job that still has a live pod can be waiting for a refused one.
void add_refusal(const Kubectl& kubectl, const Attempt& attempt, JobRecord& record) {
  std::vector<const jobs::Pod*> gang;
  for (const ListedPod& listed : attempt) {
    if (!listed.pod.peer.finished && !jobs::kind_of(listed.pod.job).has_one_pod) gang.push_back(&listed.pod);
  }
  if (gang.empty()) return;
  const Result<Json> events = kubectl.list({"events", "--field-selector=type=Warning,involvedObject.kind!=Pod"});
  if (!events && is_absent(events.error())) return;
  if (!events) {
    record.notes.push_back("Events were not read, so a pod that could not be created would be missed: " +
                           events.error().message);
    return;
  }
  jobs::Refusals refusals;
  for (const Json& event : *events) refusals.see(event);
  record.refusal = refusals.of(gang);
}

}  // namespace

std::optional<WallTime> epoch_in(const Json& diagnosis) {
  return std::max(parse_time(json_string(diagnosis, {"status", "epoch"})),
                  parse_time(json_string(diagnosis, {"status", "recovered"})));
}

Result<std::vector<Json>> pods_of_job(const Kubectl& kubectl, const jobs::JobName& name) {
  Result<std::vector<ListedPod>> listed = whole_job(kubectl, name);
  if (!listed) return listed.error();
  if (listed->empty()) return Error{name.text() + " has no pods in this namespace (see -n)"};
  std::vector<Json> pods;
  for (ListedPod& pod : *listed) pods.push_back(std::move(pod.object));
  return pods;
}

Result<JobRecord> find_job(const Kubectl& kubectl, const jobs::JobName& name) {
  Result<std::vector<ListedPod>> pods = whole_job(kubectl, name);
  if (!pods) return pods.error();
  Result<Json> diagnoses = kubectl.list({"diagnoses.whichrank.dev"});
  if (!diagnoses && is_absent(diagnoses.error())) diagnoses = Json::array();
  const Json all_diagnoses = diagnoses.value_or(Json::array());

  JobRecord record{.asked_pod = name.is_pod() ? name.name : "", .taken_at = wall_now()};
  Attempt attempt;
  if (name.is_deployment()) {
    attempt = *std::move(pods);
  } else if (std::vector<Attempt> attempts = attempts_of(*std::move(pods), all_diagnoses); !attempts.empty()) {
    Attempt& chosen = choose(attempts, name);
    if (&chosen != &attempts.back()) {
      record.notes.push_back(fmt::format("The job has later pods than these; to judge them, diagnose pod/{}.",
                                         name_of(attempts.back().front())));
    }
    attempt = std::move(chosen);
  }

  record.diagnosis = choose_diagnosis(all_diagnoses, name, attempt);
  if (!diagnoses) record.notes.push_back("The operator's Diagnoses were not read: " + diagnoses.error().message);
  if (attempt.empty() && record.diagnosis.is_null()) {
    const std::string place =
        kubectl.kube_namespace.empty() ? "the current namespace (see -n)" : "namespace " + kubectl.kube_namespace;
    return Error{fmt::format("{} has no pods in {}, and {}", name.text(), place,
                             diagnoses ? "no Diagnosis" : "Diagnoses cannot be read: " + diagnoses.error().message)};
  }
  add_refusal(kubectl, attempt, record);
  std::ranges::sort(attempt, {}, name_of);
  for (ListedPod& listed : attempt) record.pods.push_back(std::move(listed.object));
  for (const std::string& gap : coverage_of(record.pods).unseen) record.notes.push_back("Not seen: " + gap);
  return record;
}

}  // namespace whichrank::cli
