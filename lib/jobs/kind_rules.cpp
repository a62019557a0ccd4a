#include "lib/jobs/kind_rules.h"

#include <algorithm>
#include <array>

#include "lib/base/text.h"
#include "lib/jobs/pod.h"
#include "lib/model/names.h"

namespace whichrank::jobs::rules {
namespace {

constexpr int kLargestNumber = 1'000'000;
constexpr const char* kCompletionIndex = "batch.kubernetes.io/job-completion-index";
constexpr const char* kKueueGroup = "kueue.x-k8s.io/pod-group-name";
constexpr const char* kKaiGroup = "pod-group-name";
// Volcano's, and those of the scheduler plugin Coscheduling.
constexpr std::array kSchedulerGroups = {"scheduling.k8s.io/group-name", "scheduling.volcano.sh/group-name",
                                         "scheduling.x-k8s.io/pod-group", "pod-group.scheduling.sigs.k8s.io/name"};

// `instance` tells the job from others of its kind and name. Diagnoses store a hash of the key, so it must never
// change.
void set_key(JobRef& job, const std::string& instance) { job.key = job.kind + "/" + job.name + "/" + instance; }

JobRef job_called(const Kind& kind, const std::string& name, const std::string& uid) {
  JobRef job{.api_version = std::string(kind.api_version),
             .kind = std::string(kind.kind),
             .name = name,
             .uid = uid,
             .selector = JobName{&kind, name}.selector()};
  set_key(job, uid);
  return job;
}

// A job that the kind's label names. Its UID is known only to pods that it owns directly.
std::optional<JobRef> named_by_label(const PodMarks& pod, const Kind& kind) {
  const std::string name = pod.label(kind.label);
  if (name.empty()) return std::nullopt;
  const Json& owner = pod.controller();
  return job_called(kind, name, json_string(owner, {"kind"}) == kind.kind ? json_string(owner, {"uid"}) : "");
}

bool has_container(const PodMarks& pod, std::string_view name) {
  const Json& containers = json_array(pod.pod(), {"spec", "containers"});
  return std::any_of(containers.begin(), containers.end(),
                     [&](const Json& container) { return json_string(container, {"name"}) == name; });
}

bool has_readiness_probe(const Json& pod) {
  const std::set<std::string> own = job_containers(pod);
  const Json& containers = json_array(pod, {"spec", "containers"});
  return std::any_of(containers.begin(), containers.end(), [&](const Json& container) {
    return own.contains(json_string(container, {"name"})) && !json_at(container, {"readinessProbe"}).is_null();
  });
}

bool can_end(const PodMarks& pod) { return json_string(pod.pod(), {"spec", "restartPolicy"}, "Always") != "Always"; }

// Each pod of such a controller is a replica, whatever else marks it.
bool is_replica(const PodMarks& pod) {
  const std::string owner = json_string(pod.controller(), {"kind"});
  return owner == "ReplicaSet" || owner == "DaemonSet" || owner == "ReplicationController" || owner == "CloneSet";
}

// KAI and Volcano give every pod a group, after its creation, and end that name with a UID: its own, or an owner's.
bool is_made_up(std::string_view group) {
  constexpr std::string_view kUid = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";
  const auto fits = [](unsigned char c, char shape) { return shape == '-' ? c == '-' : std::isxdigit(c) != 0; };
  return (group.starts_with("pg-") || group.starts_with("podgroup-")) &&
         !std::ranges::search(group, kUid, fits).empty();
}

// The Workload API's group: its name, and the part of it that the pod is in.
std::pair<std::string, std::string> workload_group(const PodMarks& pod) {
  const Json& spec = json_at(pod.pod(), {"spec"});
  const Json& reference = json_at(spec, {"workloadRef"});  // Kubernetes 1.35
  if (!reference.is_object()) return {json_string(spec, {"schedulingGroup", "podGroupName"}), ""};
  return {json_string(reference, {"name"}),
          json_string(reference, {"podGroup"}) + "/" + json_string(reference, {"podGroupReplicaKey"})};
}

std::optional<JobRef> kubeflow_replica(const PodMarks& pod, const Kind& kind) {
  auto job = named_by_label(pod, kind);
  if (!job) return job;
  const std::string prefix = "training.kubeflow.org/";
  if (!job->uid.empty()) job->api_version = json_string(pod.controller(), {"apiVersion"}, kind.api_version);
  job->slot = pod[prefix + "job-role"] + "/" + pod[prefix + "replica-type"] + "/" + pod[prefix + "replica-index"];
  return job;
}

std::string grove_slot(const PodMarks& pod) {
  const std::string index = pod["grove.io/podclique-pod-index"];
  return index.empty() ? "" : pod["grove.io/podclique"] + "/" + index;
}

}  // namespace

std::optional<int> small_number(const std::string& text) {
  const auto value = parse_int(text);
  if (!value || *value < 0 || *value > kLargestNumber) return std::nullopt;
  return static_cast<int>(*value);
}

std::optional<JobRef> labelled_group(const PodMarks& pod, const Kind& kind) {
  auto job = named_by_label(pod, kind);
  if (!job) return job;
  job->launches = true;  // whoever set the label means the pod to count
  job->slot = pod[names::kIndexLabel];
  job->index = small_number(job->slot);
  return job;
}

std::optional<JobRef> job_set(const PodMarks& pod, const Kind& kind) {
  auto job = named_by_label(pod, kind);
  if (!job) return job;
  const std::string prefix = "jobset.sigs.k8s.io/";
  const std::string role = pod[prefix + "replicatedjob-name"];
  job->uid = pod[prefix + "jobset-uid"];
  set_key(*job, job->uid);
  job->attempt = pod[prefix + "restart-attempt"];
  job->slot = role + "/" + pod[prefix + "job-index"] + "/" + pod[kCompletionIndex];
  job->slot_attempt = pod[prefix + "job-restart-attempt"];
  job->creator = "Job/" + job->name + "-" + role + "-";
  job->launches = role == "launcher";
  // With several child Jobs, each counts its pods from 0.
  if (small_number(pod[prefix + "global-replicas"]).value_or(1) == 1) job->index = small_number(pod[kCompletionIndex]);
  return job;
}

// Trainer labels its Jobs, and not their pods. It finds its containers by these names, so every runtime has them.
std::optional<JobRef> train_job(const PodMarks& pod, const Kind& kind) {
  auto job = job_set(pod, kind);
  if (!job) return job;
  const std::string role = pod["jobset.sigs.k8s.io/replicatedjob-name"];
  const bool is_certain = !pod["trainer.kubeflow.org/trainjob-ancestor-step"].empty() ||
                          (role == "node" && !literal_setting(pod.pod(), "PET_NNODES").empty());
  const bool trains = (role == "node" || role == "launcher") && has_container(pod, "node");
  const bool prepares = (role == "dataset-initializer" || role == "model-initializer") && has_container(pod, role);
  if (!is_certain && !trains && !prepares) return std::nullopt;
  // Names alone must not part a pod from those of its JobSet that have other names.
  if (!is_certain) job->key = "JobSet/" + job->name + "/" + job->uid;
  job->uid.clear();
  return job;
}

std::optional<JobRef> mpi_job(const PodMarks& pod, const Kind& kind) {
  const bool is_launcher = pod["training.kubeflow.org/job-role"] == "launcher";
  if (!is_launcher && !pod["training.kubeflow.org/operator-name"].starts_with("mpi")) return std::nullopt;
  auto job = kubeflow_replica(pod, kind);
  if (!job) return job;
  set_key(*job, "");  // the launcher belongs to a Job, so it does not know the UID
  // The training operator's v1 MPIJob gives its launcher the role "master".
  job->launches = is_launcher || pod["training.kubeflow.org/replica-type"] == "launcher";
  return job;
}

std::optional<JobRef> kubeflow_job_of_that_kind(const PodMarks& pod, const Kind& kind) {
  return json_string(pod.controller(), {"kind"}) == kind.kind ? kubeflow_job(pod, kind) : std::nullopt;
}

std::optional<JobRef> kubeflow_job(const PodMarks& pod, const Kind& kind) {
  const std::string owners_kind = json_string(pod.controller(), {"kind"}, kind.kind);
  Kind owners = kind;
  owners.kind = owners_kind;
  auto job = kubeflow_replica(pod, owners);
  if (job) job->index = small_number(literal_setting(pod.pod(), "RANK"));  // here, the pod's ordinal
  return job;
}

std::optional<JobRef> volcano_job(const PodMarks& pod, const Kind& kind) {
  auto job = named_by_label(pod, kind);
  if (!job) return job;
  const std::string task = pod["volcano.sh/task-spec"];
  job->attempt = pod["volcano.sh/job-version"];
  job->slot = task + "/" + pod["volcano.sh/task-index"];
  job->launches = task == "mpimaster" || task == "launcher" || task == "master";
  return job;
}

std::optional<JobRef> leader_worker_set(const PodMarks& pod, const Kind& kind) {
  auto job = named_by_label(pod, kind);
  if (!job) return job;
  const std::string group = pod["leaderworkerset.sigs.k8s.io/group-index"];
  set_key(*job, group);  // each group is a job of its own
  // The workers' StatefulSet. The leader's own also creates the leaders of the other groups.
  job->creator = "StatefulSet/" + job->name + "-" + group;
  job->slot = pod["leaderworkerset.sigs.k8s.io/worker-index"];
  job->index = small_number(job->slot);
  job->launches = job->index == 0;
  return job;
}

std::optional<JobRef> ray_cluster(const PodMarks& pod, const Kind& kind) {
  auto job = named_by_label(pod, kind);
  if (job) job->launches = pod["ray.io/node-type"] == "head";
  return job;
}

std::optional<JobRef> batch_job(const PodMarks& pod, const Kind& kind) {
  auto job = named_by_label(pod, kind);
  if (!job) return job;
  job->slot = pod[kCompletionIndex];
  job->index = small_number(job->slot);
  return job;
}

std::optional<JobRef> stateful_set(const PodMarks& pod, const Kind& kind) {
  const Json& owner = pod.controller();
  if (json_string(owner, {"kind"}) != kind.kind) return std::nullopt;
  JobRef job = job_called(kind, json_string(owner, {"name"}), json_string(owner, {"uid"}));
  job.api_version = json_string(owner, {"apiVersion"}, kind.api_version);
  job.slot = pod["apps.kubernetes.io/pod-index"];
  job.index = small_number(job.slot);
  return job;
}

std::optional<JobRef> grove_scaling_group(const PodMarks& pod, const Kind& kind) {
  auto job = named_by_label(pod, kind);
  if (!job) return job;
  set_key(*job, pod["grove.io/podcliquescalinggroup-replica-index"]);  // each replica is a job of its own
  job->slot = grove_slot(pod);
  return job;
}

std::optional<JobRef> grove_gang(const PodMarks& pod, const Kind& kind) {
  auto job = named_by_label(pod, kind);
  if (job) job->slot = grove_slot(pod);
  return job;
}

std::optional<JobRef> sky_cluster(const PodMarks& pod, const Kind& kind) {
  return is_replica(pod) ? std::nullopt : named_by_label(pod, kind);
}

std::optional<JobRef> pod_group(const PodMarks& pod, const Kind& kind) {
  if (is_replica(pod)) return std::nullopt;
  std::string name;
  std::string part;
  std::string label;
  const auto take = [&](const char* key) {
    if (!name.empty() || is_made_up(pod[key])) return;
    name = pod[key];
    if (!pod.label(key).empty()) label = key;
  };
  take(kKueueGroup);
  if (name.empty()) std::tie(name, part) = workload_group(pod);
  for (const char* key : kSchedulerGroups) take(key);
  // KAI replaces this annotation on a pod that has an owner.
  if (json_array(pod.pod(), {"metadata", "ownerReferences"}).empty()) take(kKaiGroup);
  if (!is_object_name(name)) return std::nullopt;
  JobRef job = job_called(kind, name, "");
  set_key(job, part);
  if (!label.empty()) job.selector = label + "=" + name;
  job.slot = pod["kueue.x-k8s.io/pod-group-pod-index"];
  if (job.slot.empty()) job.slot = pod[pod.annotation("kueue.x-k8s.io/pod-group-pod-index-label")];
  if (job.slot.empty()) job.slot = pod[names::kIndexLabel];
  job.index = small_number(job.slot);
  return job;
}

std::optional<JobRef> lone_pod(const PodMarks& pod, const Kind& kind) {
  return job_called(kind, json_string(pod.pod(), {"metadata", "name"}), json_string(pod.pod(), {"metadata", "uid"}));
}

bool names_its_train_job(std::string_view name, std::string_view kind, std::string_view job) {
  return kind == "TrainJob" && job == name;
}

// No label on a pod names its RayJob or RayService. KubeRay calls their clusters NAME-xxxxx, or once
// NAME-raycluster-xxxxx.
bool names_its_ray_cluster(std::string_view name, std::string_view kind, std::string_view job) {
  constexpr std::string_view kRandomLetters = "bcdfghjklmnpqrstvwxz2456789";
  constexpr std::size_t kRandomLength = 5;
  const std::size_t dash = job.rfind('-');
  if (kind != "RayCluster" || dash == std::string_view::npos) return false;
  const std::string_view stem = job.substr(0, dash);
  const std::string_view ending = job.substr(dash + 1);
  return ending.size() == kRandomLength && ending.find_first_not_of(kRandomLetters) == std::string_view::npos &&
         (stem == name || stem == std::string(name) + "-raycluster");
}

Coupling uncoupled(const PodMarks& /*pod*/) { return Coupling::none; }

Coupling loosely_coupled(const PodMarks& /*pod*/) { return Coupling::assumed; }

Coupling coupled_if_it_can_end(const PodMarks& pod) { return can_end(pod) ? Coupling::all : Coupling::none; }

Coupling batch_job_coupling(const PodMarks& pod) {
  // A subdomain gives the pods names by which to find each other.
  if (!json_string(pod.pod(), {"spec", "subdomain"}).empty()) return Coupling::all;
  // The controller counts failures by index only under backoffLimitPerIndex, which lets one index fail alone.
  const bool fails_by_index = pod.has("batch.kubernetes.io/job-index-failure-count");
  return pod.has(kCompletionIndex) && !fails_by_index ? Coupling::assumed : Coupling::none;
}

bool always_serves(const PodMarks& /*pod*/, Coupling /*coupling*/) { return true; }

// KubeRay puts this label on the pods of a RayService alone.
bool ray_serves(const PodMarks& pod, Coupling /*coupling*/) { return pod.has("ray.io/serve"); }

// Training gangs run as such replicas too, but have no use for a readiness probe.
bool replicas_serve(const PodMarks& pod, Coupling coupling) {
  return coupling == Coupling::none || has_readiness_probe(pod.pod());
}

bool pod_group_serves(const PodMarks& pod, Coupling coupling) {
  return pod["kueue.x-k8s.io/pod-group-serving"] == "true" || lone_pod_serves(pod, coupling);
}

bool lone_pod_serves(const PodMarks& pod, Coupling /*coupling*/) {
  const auto is_notebook = [&](const char* key) { return pod[key] == "singleuser-server"; };  // JupyterHub's
  return !can_end(pod) || is_notebook("component") || is_notebook("app.kubernetes.io/component");
}

std::optional<int> leader_worker_set_size(const PodMarks& pod) {
  return small_number(pod.annotation("leaderworkerset.sigs.k8s.io/size"));
}

std::optional<int> grove_scaling_group_size(const PodMarks& pod) {
  return small_number(literal_setting(pod.pod(), "GROVE_PCSG_TEMPLATE_NUM_PODS"));
}

std::optional<int> pod_group_size(const PodMarks& pod) {
  return small_number(pod["kueue.x-k8s.io/pod-group-total-count"]);
}

// A Deployment names each ReplicaSet after itself and the hash in its pods' label.
std::string deployment_of(const PodMarks& pod) {
  const std::string ending = "-" + pod.label("pod-template-hash");
  for (const Json& owner : json_array(pod.pod(), {"metadata", "ownerReferences"})) {
    const std::string name = json_string(owner, {"name"});
    if (json_string(owner, {"kind"}) == "ReplicaSet" && name.ends_with(ending))
      return name.substr(0, name.size() - ending.size());
  }
  return "";
}

// Kueue's and KAI's marks do not count: they are on the pods of every StatefulSet and every Job. Grove hands its gangs
// to a scheduler in the same way.
bool is_gang_scheduled(const PodMarks& pod) {
  if (pod.has("grove.io/podgang")) return false;
  return !workload_group(pod).first.empty() ||
         std::ranges::any_of(kSchedulerGroups, [&](const char* key) { return pod.has(key); });
}

}  // namespace whichrank::jobs::rules
