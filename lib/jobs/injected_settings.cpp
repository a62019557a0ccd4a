#include <fmt/core.h>

#include "lib/jobs/conformance.h"
#include "lib/jobs/container.h"
#include "lib/jobs/container_spec.h"
#include "lib/jobs/injection_plan.h"
#include "lib/model/counter_file.h"
#include "lib/model/names.h"

namespace whichrank::jobs {
namespace {

bool is_sandboxed(const Json& pod) {
  const std::string runtime = json_string(pod, {"spec", "runtimeClassName"});
  return runtime.starts_with("kata") || runtime.starts_with("gvisor") || runtime.starts_with("runsc");
}

}  // namespace

void plan_evidence_settings(InjectionPlan& plan) {
  const Json& containers = json_array(plan.pod, {"spec", "containers"});
  const bool wants_pipes =
      plan.settings.detect_stalls && plan.uses_gpus && !may_run_several_engines(plan.pod, plan.main);
  bool held_back = false;
  for (std::size_t i = 0; i < containers.size(); ++i) {
    if (!plan.runs_job(containers[i])) continue;
    // In /dev/shm one container's user could not replace another's pipe, and PyTorch would die of that.
    const bool with_pipes = wants_pipes && (plan.files.on_volume || &containers[i] == &plan.main);
    EvidenceSettings evidence = evidence_settings(plan.pod, containers[i], plan.files, with_pipes);
    held_back |= evidence.held_back;
    plan.has_dumps |= evidence.sets_dumps;
    plan.has_pipes |= evidence.sets_pipes;
    plan.additions[&containers[i]].variables = std::move(evidence.variables);
    Json& mounts = plan.additions[&containers[i]].mounts;
    if (plan.files.on_volume && evidence.sets_dumps) mounts.push_back(mount(kEvidenceVolume, kEvidenceFolder, false));
    if (plan.files.on_volume && evidence.sets_pipes) {
      // PyTorch dies if the folder is missing. As a subPath, the kubelet makes it if the preflight could not.
      mounts.emplace_back(mount(kEvidenceVolume, kPipeFolder, false))["subPath"] = kPipeFolderName;
    }
  }
  if (held_back) {
    plan.notes += fmt::format(
        "NCCL_DEBUG and the flight recorder were left alone, because envFrom may set them. If it does not, "
        "annotate the pod {}: enabled\n",
        names::kEvidenceAnnotation);
  }
  const bool could_sample = wants_pipes && !plan.labels.contains(names::kLeftOutLabel);
  if (could_sample && plan.files.pipe_stem.empty()) {
    plan.notes += fmt::format(
        "No flight-recorder dump can be asked for without an emptyDir. To add one, annotate the pod {}: enabled\n",
        names::kEvidenceAnnotation);
  }
}

void plan_nccl_plugin(InjectionPlan& plan) {
  const PluginMode mode = plugin_mode(plan.pod, plan.settings.nccl_plugin);
  plan.no_plugin = obstacle_to_plugin(plan.main, mode);
  if (plan.no_plugin.empty() && !plan.files.on_volume && is_sandboxed(plan.pod))
    plan.no_plugin = "the pod's runtime hides its processes from the node's agent";
  plan.has_plugin = plan.no_plugin.empty();
  for (const Json& container : json_array(plan.pod, {"spec", "containers"})) {
    if (!plan.has_plugin || !plan.runs_job(container) || !obstacle_to_plugin(container, mode).empty()) continue;
    InjectionPlan::Additions& added = plan.additions[&container];
    for (Json& entry : plugin_mounts()) added.mounts.push_back(std::move(entry));
    if (mode == PluginMode::kernels)
      added.variables.emplace_back(named(counter_file::kKernelEventsVariable))["value"] = "1";
  }
}

// Ray's workers print to files, and not to their container's output.
void plan_ray_logs(InjectionPlan& plan) {
  if (json_string(plan.pod, {"metadata", "labels", "ray.io/node-type"}).empty()) return;
  const Json& own = mount_holding(plan.main, kRayFolder);
  if (own.is_null() && (!plan.files.on_volume || plan.settings.evidence == EvidencePolicy::no_pod)) return;
  // Ray also spills objects there, which would outgrow any sizeLimit of ours.
  if (own.is_null() && must_limit_volumes(plan.pod, plan.limits.policed)) {
    plan.notes += fmt::format("Ray's logs are not read. Mount a volume at {} to have them read.\n", kRayFolder);
    return;
  }
  plan.ray_mount = own;
  if (!own.is_null()) return;
  plan.ray_mount = mount(kEvidenceVolume, kRayFolder, false);
  plan.ray_mount["subPath"] = "ray";
  plan.additions[&plan.main].mounts.push_back(plan.ray_mount);
}

}  // namespace whichrank::jobs
