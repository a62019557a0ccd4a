#include "lib/jobs/conformance.h"

#include <algorithm>

#include "lib/jobs/container.h"

namespace whichrank::jobs {
namespace {

constexpr int kProbeSeconds = 10;
constexpr int kProbeFailuresAllowed = 1'000'000;  // so a probe never restarts the sidecar, or makes the pod unready

void add_probes(const Json& pod, Json& sidecar) {
  for (const char* probe : {"startupProbe", "livenessProbe", "readinessProbe"}) {
    if (!all_containers(pod, [&](const Json& container) { return container.contains(probe); })) continue;
    // Policies often want the probes to differ.
    const char* flag = std::string_view(probe) == "livenessProbe" ? "--help" : "--version";
    sidecar[probe] = {{"exec", {{"command", Json::array({sidecar["command"][0], flag})}}},
                      {"periodSeconds", kProbeSeconds},
                      {"timeoutSeconds", kProbeSeconds},
                      {"failureThreshold", kProbeFailuresAllowed}};
  }
}

// Only what confines a container is copied, never what frees it.
void copy_confinement(const Json& own, Json& context) {
  for (const char* profile : {"seccompProfile", "appArmorProfile"}) {
    if (json_string(own, {profile, "type"}, "Unconfined") != "Unconfined") context[profile] = own[profile];
  }
  if (own.contains("seLinuxOptions") && json_string(own, {"seLinuxOptions", "type"}) != "spc_t") {
    context["seLinuxOptions"] = own["seLinuxOptions"];
  }
  if (own.contains("privileged")) context["privileged"] = false;
  if (own.contains("procMount")) context["procMount"] = "Default";
  for (const Json& capability : json_array(own, {"capabilities", "drop"})) {
    if (capability != "ALL") context["capabilities"]["drop"].push_back(capability);
  }
}

}  // namespace

bool must_pull_always(const Json& pod, const PolicySubjects& policed) {
  const auto pulls_always = [](const Json& container) {
    return json_string(container, {"imagePullPolicy"}) == "Always";
  };
  return policed.pull_policy && all_containers(pod, pulls_always);
}

bool must_limit_volumes(const Json& pod, const PolicySubjects& policed) {
  const Json& volumes = json_array(pod, {"spec", "volumes"});
  const auto is_unlimited = [](const Json& volume) {
    return volume.contains("emptyDir") && json_at(volume, {"emptyDir", "sizeLimit"}).is_null();
  };
  return policed.volume_sizes && std::none_of(volumes.begin(), volumes.end(), is_unlimited);
}

void conform_sidecar(const Json& pod, const Json& main, const PolicySubjects& policed, Json& sidecar) {
  if (policed.probes) add_probes(pod, sidecar);
  if (policed.security) copy_confinement(json_object(main, {"securityContext"}), sidecar["securityContext"]);
}

}  // namespace whichrank::jobs
