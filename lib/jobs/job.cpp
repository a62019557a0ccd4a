#include "lib/jobs/job.h"

#include <array>

#include "lib/base/text.h"
#include "lib/jobs/container.h"
#include "lib/model/names.h"

namespace whichrank::jobs {
namespace {

class Labels {
 public:
  explicit Labels(const Json& pod) : pod_(pod) {}

  // Some controllers use an annotation where others use a label.
  std::string operator[](const std::string& key) const {
    return json_string(pod_, {"metadata", "labels", key}, json_string(pod_, {"metadata", "annotations", key}));
  }

  const Json& controller() const {
    for (const Json& owner : json_array(pod_, {"metadata", "ownerReferences"})) {
      if (json_bool(owner, {"controller"})) return owner;
    }
    return json_at(pod_, {"metadata", "ownerReferences", "none"});
  }

  // A job that a label names. Its UID is known only to pods that it owns directly.
  std::optional<JobRef> job(const std::string& label, std::string api_version, std::string kind) const {
    const std::string name = json_string(pod_, {"metadata", "labels", label});
    if (name.empty()) return std::nullopt;
    const std::string uid = json_string(controller(), {"kind"}) == kind ? json_string(controller(), {"uid"}) : "";
    return JobRef{std::move(api_version), std::move(kind), name, uid, uid, label + "=" + name};
  }

  const Json& pod() const { return pod_; }

 private:
  const Json& pod_;
};

constexpr const char* kCompletionIndex = "batch.kubernetes.io/job-completion-index";

std::optional<int> number(const std::string& text) {
  const auto value = parse_int(text);
  if (!value || *value < 0 || *value > 1'000'000) return std::nullopt;
  return static_cast<int>(*value);
}

std::optional<JobRef> labelled(const Labels& labels) {
  auto job = labels.job(names::kJobLabel, "", "Group");
  if (!job) return job;
  job->launches = true;  // whoever set the label means the pod to count
  job->slot = labels[names::kIndexLabel];
  job->index = number(job->slot);
  return job;
}

std::optional<JobRef> job_set(const Labels& labels) {
  const std::string prefix = "jobset.sigs.k8s.io/";
  auto job = labels.job(prefix + "jobset-name", "jobset.x-k8s.io/v1alpha2", "JobSet");
  if (!job) return job;
  const std::string role = labels[prefix + "replicatedjob-name"];
  job->key = job->uid = labels[prefix + "jobset-uid"];
  job->attempt = labels[prefix + "restart-attempt"];
  job->slot = role + "/" + labels[prefix + "job-index"] + "/" + labels[kCompletionIndex];
  job->slot_attempt = labels[prefix + "job-restart-attempt"];
  job->creator = "Job/" + job->name + "-" + role + "-";
  job->launches = role == "launcher";
  // With several child Jobs, each counts its pods from 0.
  if (number(labels[prefix + "global-replicas"]).value_or(1) == 1) job->index = number(labels[kCompletionIndex]);
  const bool by_trainer = !labels["trainer.kubeflow.org/trainjob-ancestor-step"].empty() ||
                          (role == "node" && !literal_setting(labels.pod(), "PET_NNODES").empty());
  if (by_trainer) {
    job->api_version = "trainer.kubeflow.org/v1alpha1";
    job->kind = "TrainJob";
    job->uid.clear();
  }
  return job;
}

std::optional<JobRef> kubeflow(const Labels& labels) {
  const std::string prefix = "training.kubeflow.org/";
  const std::string role = labels[prefix + "job-role"];
  const bool is_mpi = labels[prefix + "operator-name"].starts_with("mpi") || role == "launcher";
  const std::string version = is_mpi ? "kubeflow.org/v2beta1" : "kubeflow.org/v1";
  auto job = labels.job(prefix + "job-name", json_string(labels.controller(), {"apiVersion"}, version),
                        is_mpi ? "MPIJob" : json_string(labels.controller(), {"kind"}, "PyTorchJob"));
  if (!job) return job;
  if (job->uid.empty()) job->api_version = version;
  job->slot = role + "/" + labels[prefix + "replica-type"] + "/" + labels[prefix + "replica-index"];
  if (is_mpi) {
    job->key.clear();  // the launcher belongs to a Job, so it does not know the UID
    // The training operator's v1 MPIJob gives its launcher the role "master".
    job->launches = role == "launcher" || labels[prefix + "replica-type"] == "launcher";
  } else {
    job->index = number(literal_setting(labels.pod(), "RANK"));  // here, the pod's ordinal
  }
  return job;
}

std::optional<JobRef> volcano(const Labels& labels) {
  auto job = labels.job("volcano.sh/job-name", "batch.volcano.sh/v1alpha1", "Job");
  if (!job) return job;
  const std::string task = labels["volcano.sh/task-spec"];
  job->attempt = labels["volcano.sh/job-version"];
  job->slot = task + "/" + labels["volcano.sh/task-index"];
  job->launches = task == "mpimaster" || task == "launcher" || task == "master";
  return job;
}

std::optional<JobRef> leader_worker_set(const Labels& labels) {
  const std::string prefix = "leaderworkerset.sigs.k8s.io/";
  auto job = labels.job(prefix + "name", "leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet");
  if (!job) return job;
  job->key = labels[prefix + "group-index"];  // each group is a job of its own
  // The workers' StatefulSet. The leader's own also creates the leaders of the other groups.
  job->creator = "StatefulSet/" + job->name + "-" + job->key;
  job->slot = labels[prefix + "worker-index"];
  job->index = number(job->slot);
  job->launches = job->index == 0;
  return job;
}

std::optional<JobRef> ray(const Labels& labels) {
  auto job = labels.job("ray.io/cluster", "ray.io/v1", "RayCluster");
  if (job) job->launches = labels["ray.io/node-type"] == "head";
  return job;
}

std::optional<JobRef> batch_job(const Labels& labels) {
  auto job = labels.job("batch.kubernetes.io/job-name", "batch/v1", "Job");
  if (!job) return job;
  job->slot = labels[kCompletionIndex];
  job->index = number(job->slot);
  return job;
}

std::optional<JobRef> stateful_set(const Labels& labels) {
  const Json& owner = labels.controller();
  if (json_string(owner, {"kind"}) != "StatefulSet") return std::nullopt;
  const std::string uid = json_string(owner, {"uid"});
  const std::string index = labels["apps.kubernetes.io/pod-index"];
  return JobRef{.api_version = "apps/v1",
                .kind = "StatefulSet",
                .name = json_string(owner, {"name"}),
                .uid = uid,
                .key = uid,
                .selector = "statefulset.kubernetes.io/pod-name",
                .slot = index,
                .index = number(index)};
}

JobRef lone_pod(const Json& pod) {
  const std::string uid = json_string(pod, {"metadata", "uid"});
  return {.api_version = "v1", .kind = "Pod", .name = json_string(pod, {"metadata", "name"}), .uid = uid, .key = uid};
}

}  // namespace

std::string literal_setting(const Json& pod, std::string_view name) {
  for (const Json& container : json_array(pod, {"spec", "containers"})) {
    const std::string value = json_string(variable_of(container, name), {"value"});
    if (!value.empty()) return value.find("$(") == std::string::npos ? value : "";
  }
  return "";
}

JobRef job_ref_of(const Json& pod) {
  // The outer controller comes first, because its pods carry the inner one's labels too.
  constexpr std::array kRecognisers = {labelled,          job_set, kubeflow,  volcano,
                                       leader_worker_set, ray,     batch_job, stateful_set};
  const Labels labels(pod);
  std::optional<JobRef> found;
  for (const auto recognise : kRecognisers) {
    if (!found) found = recognise(labels);
  }
  JobRef job = found.value_or(lone_pod(pod));
  job.key = job.kind + "/" + job.name + "/" + job.key;
  if (std::string attempt = labels[names::kAttemptLabel]; !attempt.empty()) job.attempt = std::move(attempt);
  if (const auto node_rank = number(literal_setting(pod, "PET_NODE_RANK"))) job.index = node_rank;
  const Json& owner = labels.controller();
  if (job.creator.empty() && !owner.is_null()) {
    job.creator = json_string(owner, {"kind"}) + "/" + json_string(owner, {"name"});
  }
  read_workload(pod, job);
  job.is_rolled = job.workload.may_idle || job.creator.starts_with("StatefulSet/");
  return job;
}

}  // namespace whichrank::jobs
