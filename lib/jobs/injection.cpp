#include "lib/jobs/injection.h"

#include <fmt/core.h>

#include <algorithm>

#include "lib/base/text.h"
#include "lib/jobs/conformance.h"
#include "lib/jobs/container.h"
#include "lib/jobs/container_spec.h"
#include "lib/jobs/injection_plan.h"
#include "lib/jobs/pod_status.h"
#include "lib/jobs/verdict_summary.h"
#include "lib/jobs/watching.h"
#include "lib/jobs/workload.h"
#include "lib/model/names.h"

namespace whichrank::jobs {
namespace {

constexpr const char* kEvictableVolumes = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes";

// For where a policy demands a sizeLimit. The plugin's volume is a tmpfs, which cannot outgrow it. The other would get
// the pod evicted if it did, so it has room for 64 dumps of the largest size that the sidecar reads.
constexpr const char* kPluginVolumeSize = "128Mi";
constexpr const char* kEvidenceVolumeSize = "1Gi";

// A name or a path of ours that is taken would make the pod invalid. It is also how a second call does nothing.
bool has_our_parts(const Json& pod) {
  for (const char* list : {"initContainers", "containers", "volumes"}) {
    for (const Json& entry : json_array(pod, {"spec", list})) {
      const std::string name = json_string(entry, {"name"});
      if (name == names::kPreflightContainer || name == names::kSidecarContainer || name == kEvidenceVolume ||
          name == kTokenVolume || name == kPluginVolume ||
          !entry_named(json_array(entry, {"volumeMounts"}), "mountPath", kEvidenceFolder).is_null()) {
        return true;
      }
    }
  }
  return false;
}

void add_at_path(Json& patch, const std::string& path, Json value) {
  Json& operation = patch.emplace_back(Json::object());
  operation["op"] = "add";
  operation["path"] = path;
  operation["value"] = std::move(value);
}

void append_to_list(Json& patch, const std::string& path, const Json& existing, Json entries) {
  if (entries.empty()) return;
  if (!existing.is_array()) return add_at_path(patch, path, std::move(entries));
  for (Json& entry : entries) add_at_path(patch, path + "/-", std::move(entry));
}

void note_unchecked_gpus(InjectionPlan& plan) {
  for (const Json& container : json_array(plan.pod, {"spec", "containers"})) {
    if (&container == &plan.main || !has_gpu_limit(container)) continue;
    plan.notes +=
        fmt::format("The preflight checks only as many GPUs as container {} has.\n", json_string(plan.main, {"name"}));
    return;
  }
}

void note_unknown_workload(InjectionPlan& plan) {
  const char* key = names::kWorkloadAnnotation;
  const std::string value = json_string(plan.pod, {"metadata", "labels", key}, plan.annotation(key));
  if (value.empty() || parse_workload_kind(value)) return;
  plan.notes += fmt::format("{} is ignored, because '{}' is not gang, independent, service or distributed-service.\n",
                            key, shorten(printable(value), 64));
}

void add_volumes(InjectionPlan& plan, Json& patch) {
  static const Json token = {{"serviceAccountToken", {{"audience", names::kTokenAudience}, {"path", "token"}}}};
  Json volumes = Json::array();
  if (plan.files.on_volume) {
    const bool is_limited = must_limit_volumes(plan.pod, plan.limits.policed);
    volumes.emplace_back(named(kEvidenceVolume))["emptyDir"] = Json::object();
    if (is_limited) volumes.back()["emptyDir"]["sizeLimit"] = kEvidenceVolumeSize;
    std::vector<std::string> evictable = split(plan.annotation(kEvictableVolumes), ',');
    evictable.emplace_back(kEvidenceVolume);
    if (plan.has_plugin) {
      // In memory, so that counting a call never waits for a disk.
      volumes.emplace_back(named(kPluginVolume))["emptyDir"]["medium"] = "Memory";
      if (is_limited) volumes.back()["emptyDir"]["sizeLimit"] = kPluginVolumeSize;
      evictable.emplace_back(kPluginVolume);
    }
    plan.annotations[kEvictableVolumes] = join(evictable, ",");
  } else if (plan.has_plugin) {
    volumes.emplace_back(named(kPluginVolume))["projected"]["sources"] = Json::array();
  }
  volumes.emplace_back(named(kTokenVolume))["projected"]["sources"].push_back(token);
  append_to_list(patch, "/spec/volumes", json_at(plan.pod, {"spec", "volumes"}), std::move(volumes));
}

void add_to_containers(InjectionPlan& plan, Json& patch) {
  for (auto& [container, added] : plan.additions) {
    const std::string path =
        fmt::format("/spec/containers/{}/", container - &json_array(plan.pod, {"spec", "containers"}).front());
    append_to_list(patch, path + "env", json_at(*container, {"env"}), std::move(added.variables));
    append_to_list(patch, path + "volumeMounts", json_at(*container, {"volumeMounts"}), std::move(added.mounts));
  }
}

Result<> inject_containers(InjectionPlan& plan, Json& patch) {
  if (plan.omission == Omission::both) return Error{plan.why_omitted};
  const bool needs_credentials =
      plan.settings.kubelets_check_pull_secrets || must_pull_always(plan.pod, plan.limits.policed);
  if (needs_credentials && !may_pull(plan.pod, plan.settings)) {
    return Error{fmt::format("the pod could not pull whichrank's image without the imagePullSecret {}",
                             join(plan.settings.pull_secrets, " or "))};
  }
  Result<Json> for_preflight = preflight_resources(plan.pod, plan.main, plan.limits);
  if (for_preflight && plan.omission == Omission::devices) {
    for_preflight->erase("claims");
    for_preflight = without_devices(*std::move(for_preflight), plan.main, plan.limits);
  }
  if (!for_preflight) return for_preflight.error();
  Result<Json> for_sidecar = sidecar_resources(plan.pod, plan.main, plan.settings.sidecar, plan.limits);
  if (plan.omission == Omission::sidecar) for_sidecar = Error{plan.why_omitted};
  if (plan.omission == Omission::devices) {
    if (!for_sidecar) return Error{plan.why_omitted};
    plan.labels[names::kLeftOutLabel] = "devices";
    plan.notes += fmt::format("The preflight checks no device, because {}.\n", plan.why_omitted);
  }
  if (for_sidecar && plan.omission == Omission::volumes) {
    plan.labels[names::kLeftOutLabel] = "volumes";
    plan.notes += fmt::format("No emptyDir was added, because {}.\n", plan.why_omitted);
  } else if (for_sidecar) {
    plan.files = shared_files(plan.pod, plan.main, plan.settings.always_add_volume);
  } else {
    plan.labels[names::kLeftOutLabel] = "sidecar";
    plan.notes += fmt::format("The sidecar was left out, because {}. The node's agent watches the pod instead.\n",
                              for_sidecar.error().message);
  }
  if (uses_hami(plan.pod)) plan.notes += "The preflight checks no GPU, because HAMi cannot lend it the job's.\n";
  note_unchecked_gpus(plan);
  note_unknown_workload(plan);
  if (wants_evidence_settings(plan.pod, plan.settings.evidence)) plan_evidence_settings(plan);
  if (for_sidecar) plan_ray_logs(plan);
  if (plan.watches_ranks()) plan_nccl_plugin(plan);
  add_to_containers(plan, patch);

  // Last, so that the user's own init containers have set up the network and the devices.
  Json containers = Json::array();
  containers.push_back(preflight_container(plan, *std::move(for_preflight)));
  if (for_sidecar) containers.push_back(sidecar_container(plan, *std::move(for_sidecar)));
  append_to_list(patch, "/spec/initContainers", json_at(plan.pod, {"spec", "initContainers"}), std::move(containers));
  add_volumes(plan, patch);

  plan.labels[names::kInjectedLabel] = "true";
  plan.annotations[names::kPreflightAnnotation] = kNoReportYet;
  // `kubectl describe` cuts one long line short, but would print all of a variable for each container.
  std::string authority = plan.settings.ca_pem;
  std::ranges::replace(authority, '\n', ';');
  plan.annotations[names::kAuthorityAnnotation] = std::move(authority);
  return {};
}

Json patch_for(InjectionPlan plan) {
  // An earlier call for this pod may have left these.
  plan.labels.erase(names::kLeftOutLabel);
  plan.annotations.erase(names::kNoteAnnotation);
  Json patch = Json::array();
  if (const Result<> added = inject_containers(plan, patch); !added) {
    plan.labels[names::kLeftOutLabel] = "both";
    plan.notes += fmt::format("Nothing was injected, because {}.\n", added.error().message);
  }
  if (!plan.notes.empty()) plan.annotations[names::kNoteAnnotation] = annotation_text(plan.notes);
  add_at_path(patch, "/metadata/labels", std::move(plan.labels));
  add_at_path(patch, "/metadata/annotations", std::move(plan.annotations));
  return patch;
}

}  // namespace

Json injection_patch(const Json& pod, const InjectionSettings& settings, const NamespaceLimits& limits) {
  return partial_injection_patch(pod, settings, limits, Omission::none, "");
}

Json partial_injection_patch(const Json& pod, const InjectionSettings& settings, const NamespaceLimits& limits,
                             Omission omission, const std::string& refusal) {
  const Json& containers = json_array(pod, {"spec", "containers"});
  if (!is_job_pod(pod) || has_our_parts(pod)) return Json::array();
  const Json& main = *std::max_element(containers.begin(), containers.end(),
                                       [](const Json& a, const Json& b) { return gpus_of(a) < gpus_of(b); });
  return patch_for({.pod = pod,
                    .main = main,
                    .uses_gpus = gpus_of(main) > 0,
                    .settings = settings,
                    .limits = limits,
                    .omission = omission,
                    .why_omitted = fmt::format("{} ({})", kRefusedIfInjected, refusal),
                    .labels = json_object(pod, {"metadata", "labels"}),
                    .annotations = json_object(pod, {"metadata", "annotations"})});
}

}  // namespace whichrank::jobs
