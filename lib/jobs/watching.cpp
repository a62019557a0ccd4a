#include "lib/jobs/watching.h"

#include <algorithm>

#include "lib/jobs/job.h"
#include "lib/jobs/pod_status.h"
#include "lib/jobs/resources.h"
#include "lib/model/names.h"

namespace whichrank::jobs {
namespace {

std::string inject_label_of(const Json& object) {
  return json_string(object, {"metadata", "labels", names::kInjectLabel});
}

}  // namespace

bool is_job_pod(const Json& pod) {
  const Json& containers = json_array(pod, {"spec", "containers"});
  // A static pod's mirror runs nothing, and may not have a token.
  const bool is_mirror = !json_at(pod, {"metadata", "annotations", "kubernetes.io/config.mirror"}).is_null();
  if (containers.empty() || is_mirror || inject_label_of(pod) == "disabled" ||
      json_string(pod, {"spec", "os", "name"}) == "windows") {
    return false;
  }
  const auto has_gpus = [](const Json& container) { return gpus_of(container) > 0; };
  return std::any_of(containers.begin(), containers.end(), has_gpus) || job_ref_of(pod).launches;
}

bool has_sidecar(const Json& pod) {
  return !entry_named(json_array(pod, {"spec", "initContainers"}), "name", names::kSidecarContainer).is_null() ||
         !entry_named(json_array(pod, {"spec", "containers"}), "name", names::kSidecarContainer).is_null();
}

OptIn opt_in_of(const Json& pod) {
  const bool is_injected = json_object(pod, {"metadata", "labels"}).contains(names::kInjectedLabel);
  // A sidecar that was not injected judges its pod on its own.
  if (has_sidecar(pod)) return is_injected ? OptIn::yes : OptIn::no;
  if (!is_job_pod(pod)) return OptIn::no;
  return is_injected || inject_label_of(pod) == "enabled" ? OptIn::yes : OptIn::if_namespace_has;
}

void WatchedNamespaces::changed(const Json& object) {
  const std::string name = json_string(object, {"metadata", "name"});
  uids_.erase(name);
  if (inject_label_of(object) == "enabled") uids_[name] = json_string(object, {"metadata", "uid"});
}

void WatchedNamespaces::deleted(const std::string& uid) {
  std::erase_if(uids_, [&](const auto& entry) { return entry.second == uid; });
}

bool WatchedNamespaces::watches(OptIn opt_in, const std::string& kube_namespace) const {
  if (kube_namespace == "kube-system" || kube_namespace == charts_namespace_) return false;
  return opt_in == OptIn::yes || (opt_in == OptIn::if_namespace_has && uids_.contains(kube_namespace));
}

}  // namespace whichrank::jobs
