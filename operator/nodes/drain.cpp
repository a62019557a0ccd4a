#include "operator/nodes/drain.h"

#include <algorithm>

#include "lib/model/names.h"

namespace whichrank::op {
namespace {

std::string controller_kind(const Json& pod) {
  for (const Json& owner : json_array(pod, {"metadata", "ownerReferences"})) {
    if (json_bool(owner, {"controller"})) return json_string(owner, {"kind"});
  }
  return "";
}

// Like kubectl, this counts one in memory too, such as /dev/shm. Those that injection added hold nothing of the job's.
bool has_own_empty_dir(const Json& pod) {
  const bool is_injected = json_object(pod, {"metadata", "labels"}).contains(names::kInjectedLabel);
  return std::ranges::any_of(json_array(pod, {"spec", "volumes"}), [&](const Json& volume) {
    const bool is_ours = is_injected && json_string(volume, {"name"}).starts_with("whichrank");
    return !is_ours && !json_at(volume, {"emptyDir"}).is_null();
  });
}

}  // namespace

DrainAction drain_action(const Json& pod, WallTime began, const Settings& settings) {
  const Json& metadata = json_object(pod, {"metadata"});
  const std::string phase = json_string(pod, {"status", "phase"});
  const std::string controller = controller_kind(pod);
  const bool is_mirror = json_object(metadata, {"annotations"}).contains("kubernetes.io/config.mirror");
  if (phase == "Succeeded" || phase == "Failed" || is_mirror || controller == "DaemonSet") return DrainAction::ignore;
  if (json_string(metadata, {"namespace"}) == settings.kube_namespace &&
      json_object(metadata, {"labels"}).contains(names::kNodeTaskLabel))
    return DrainAction::evict;

  // A pod that tolerates the taint comes back after each eviction, so only those that were there at first count.
  if (parse_time(json_string(metadata, {"creationTimestamp"})) > began) return DrainAction::ignore;
  if (metadata.contains("deletionTimestamp")) return DrainAction::await;
  if (controller.empty() && !settings.nodes.drain_bare_pods) return DrainAction::spare;
  if (has_own_empty_dir(pod) && !settings.nodes.drain_empty_dirs) return DrainAction::spare;
  return DrainAction::evict;
}

}  // namespace whichrank::op
