#include "lib/jobs/kinds.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "lib/jobs/kind_rules.h"
#include "lib/model/names.h"

namespace whichrank::jobs {
namespace {

constexpr std::string_view kJobSetLabel = "jobset.sigs.k8s.io/jobset-name";

constexpr Kind kubeflow_kind(std::string_view word, std::string_view resource, std::string_view kind,
                             decltype(Kind::recognise) recognise = rules::kubeflow_job_of_that_kind,
                             std::string_view api_version = "kubeflow.org/v1") {
  return {.word = word,
          .resource = resource,
          .kind = kind,
          .api_version = api_version,
          .label = "training.kubeflow.org/job-name",
          .recognise = recognise};
}

// A kind without an api_version gets no Events of its own, for which the operator would need the right to read it.
constexpr auto kKinds = std::to_array<Kind>({
    {.word = "group", .kind = "Group", .label = names::kJobLabel, .recognise = rules::labelled_group},
    {.word = "trainjob",
     .resource = "trainjobs.trainer.kubeflow.org",
     .kind = "TrainJob",
     .api_version = "trainer.kubeflow.org/v1alpha1",
     .label = kJobSetLabel,
     .recognise = rules::train_job},
    {.word = "jobset",
     .resource = "jobsets.jobset.x-k8s.io",
     .kind = "JobSet",
     .api_version = "jobset.x-k8s.io/v1alpha2",
     .label = kJobSetLabel,
     .recognise = rules::job_set,
     .also_names = rules::names_its_train_job},
    kubeflow_kind("mpijob", "mpijobs.kubeflow.org", "MPIJob", rules::mpi_job, "kubeflow.org/v2beta1"),
    kubeflow_kind("tfjob", "tfjobs.kubeflow.org", "TFJob"),
    kubeflow_kind("jaxjob", "jaxjobs.kubeflow.org", "JAXJob"),
    kubeflow_kind("xgboostjob", "xgboostjobs.kubeflow.org", "XGBoostJob"),
    kubeflow_kind("paddlejob", "paddlejobs.kubeflow.org", "PaddleJob"),
    kubeflow_kind("pytorchjob", "pytorchjobs.kubeflow.org", "PyTorchJob", rules::kubeflow_job),
    {.word = "vcjob",
     .short_word = "vj",
     .resource = "jobs.batch.volcano.sh",
     .kind = "Job",
     .api_version = "batch.volcano.sh/v1alpha1",
     .label = "volcano.sh/job-name",
     .recognise = rules::volcano_job},
    {.word = "leaderworkerset",
     .short_word = "lws",
     .resource = "leaderworkersets.leaderworkerset.x-k8s.io",
     .kind = "LeaderWorkerSet",
     .api_version = "leaderworkerset.x-k8s.io/v1",
     .label = "leaderworkerset.sigs.k8s.io/name",
     .recognise = rules::leader_worker_set,
     .may_idle = rules::always_serves,
     .size = rules::leader_worker_set_size,
     .deletes_on_failure = true},
    {.word = "raycluster",
     .resource = "rayclusters.ray.io",
     .kind = "RayCluster",
     .api_version = "ray.io/v1",
     .label = "ray.io/cluster",
     .recognise = rules::ray_cluster,
     .coupling = rules::loosely_coupled,
     .may_idle = rules::ray_serves,
     .adds_unneeded_pods = true},
    {.word = "rayjob",
     .resource = "rayjobs.ray.io",
     .kind = "RayJob",
     .selector = "ray.io/cluster",
     .also_names = rules::names_its_ray_cluster},
    {.word = "rayservice",
     .resource = "rayservices.ray.io",
     .kind = "RayService",
     .selector = "ray.io/serve",
     .also_names = rules::names_its_ray_cluster},
    {.word = "job",
     .resource = "jobs.batch",
     .kind = "Job",
     .api_version = "batch/v1",
     .label = "batch.kubernetes.io/job-name",
     .recognise = rules::batch_job,
     .coupling = rules::batch_job_coupling,
     .may_be_replicas = true},
    // OpenKruise's is of this kind too, with an api_version of its own.
    {.word = "statefulset",
     .short_word = "sts",
     .resource = "statefulsets.apps",
     .kind = "StatefulSet",
     .api_version = "apps/v1",
     .selector = "statefulset.kubernetes.io/pod-name",
     .recognise = rules::stateful_set,
     .coupling = rules::uncoupled,
     .may_idle = rules::replicas_serve},
    {.word = "deployment",
     .short_word = "deploy",
     .resource = "deployments.apps",
     .kind = "Deployment",
     .selector = "pod-template-hash"},
    {.word = "podcliquescalinggroup",
     .short_word = "pcsg",
     .resource = "podcliquescalinggroups.grove.io",
     .kind = "PodCliqueScalingGroup",
     .label = "grove.io/podcliquescalinggroup",
     .recognise = rules::grove_scaling_group,
     .may_idle = rules::always_serves,
     .size = rules::grove_scaling_group_size},
    // Outside a scaling group, Grove schedules a server's single-node replicas together.
    {.word = "podgang",
     .resource = "podgangs.scheduler.grove.io",
     .kind = "PodGang",
     .label = "grove.io/podgang",
     .recognise = rules::grove_gang,
     .coupling = rules::coupled_if_it_can_end,
     .may_idle = rules::replicas_serve},
    {.word = "skypilot",
     .short_word = "sky",
     .kind = "SkyPilot",
     .label = "skypilot-cluster-name",
     .recognise = rules::sky_cluster,
     .reuses_names = true},
    {.word = "podgroup",
     .short_word = "pg",
     .kind = "PodGroup",
     .selector = "!whichrank.dev/job",  // no label need name it, and a pod with this one is of a Group
     .recognise = rules::pod_group,
     .may_idle = rules::pod_group_serves,
     .size = rules::pod_group_size,
     .reuses_names = true},
    {.word = "pod",
     .short_word = "po",
     .resource = "pods",
     .kind = "Pod",
     .api_version = "v1",
     .recognise = rules::lone_pod,
     .may_idle = rules::lone_pod_serves,
     .has_one_pod = true},
});

const Kind& kind_called(std::string_view word) { return *std::ranges::find(kKinds, word, &Kind::word); }

bool is_called(const Kind& kind, const std::string& word) {
  std::string singular(kind.resource);
  if (const std::size_t dot = singular.find('.'); dot != std::string::npos) singular.erase(dot - 1, 1);
  return word == kind.word || word == std::string(kind.word) + "s" || word == kind.short_word ||
         word == kind.resource || word == singular;
}

}  // namespace

bool is_object_name(std::string_view name) {
  const auto is_alphanumeric = [](unsigned char c) { return std::isalnum(c) != 0; };
  return !name.empty() && name.size() <= 253 && is_alphanumeric(name.front()) &&
         std::ranges::all_of(name, [&](char c) { return is_alphanumeric(c) || c == '-' || c == '.' || c == '_'; });
}

std::span<const Kind> all_kinds() { return kKinds; }

const Kind& kind_of(const JobRef& job) {
  const Kind* found = nullptr;
  for (const Kind& kind : kKinds) {
    if (kind.kind == job.kind && (found == nullptr || kind.api_version == job.api_version)) found = &kind;
  }
  // Only Kubeflow's labels leave the kind to the pod's owner.
  return found != nullptr ? *found : kind_called("pytorchjob");
}

std::string JobName::selector() const {
  return kind->label.empty() ? std::string(kind->selector) : std::string(kind->label) + "=" + name;
}

bool JobName::means(std::string_view job_kind, std::string_view job_name) const {
  if (job_kind == kind->kind && job_name == name) return true;
  return kind->also_names != nullptr && kind->also_names(name, job_kind, job_name);
}

std::optional<JobName> parse_job_name(std::string_view text) {
  const std::size_t slash = text.find('/');
  if (slash == 0 || slash == std::string_view::npos || !is_object_name(text.substr(slash + 1))) return std::nullopt;
  std::string word(text.substr(0, slash));
  std::ranges::transform(word, word.begin(), [](unsigned char c) { return std::tolower(c); });
  for (const Kind& kind : kKinds) {
    if (is_called(kind, word)) return JobName{&kind, std::string(text.substr(slash + 1))};
  }
  return std::nullopt;
}

JobName job_name_of(const PodMarks& pod, const JobRef& job) {
  const Kind& kind = kind_of(job);
  const std::string deployment = kind.has_one_pod ? rules::deployment_of(pod) : "";
  return deployment.empty() ? JobName{&kind, job.name} : JobName{&kind_called("deployment"), deployment};
}

}  // namespace whichrank::jobs
