#include "lib/jobs/device_claims.h"

#include <algorithm>
#include <set>

#include "lib/jobs/pod.h"
#include "lib/jobs/pod_status.h"

namespace whichrank::jobs {
namespace {

// Of a driver or a DeviceClass, such as gpu.nvidia.com and mig.nvidia.com; not compute-domain.nvidia.com or dra.net.
bool names_gpus(const std::string& name) { return name.find("gpu") != std::string::npos || name.starts_with("mig."); }

// A device with adminAccess is only looked at, and stays free for others.
double allocated_gpus(const Json& claim) {
  const Json& devices = json_array(claim, {"status", "allocation", "devices", "results"});
  const auto gpus = std::count_if(devices.begin(), devices.end(), [](const Json& device) {
    return names_gpus(json_string(device, {"driver"})) && !json_bool(device, {"adminAccess"});
  });
  const std::size_t pods = std::max<std::size_t>(json_array(claim, {"status", "reservedFor"}).size(), 1);
  return static_cast<double>(gpus) / static_cast<double>(pods);
}

// A request for all of a node's devices counts as one, and one with alternatives as its first.
double requested_gpus(const Json& claim) {
  double gpus = 0;
  for (const Json& request : json_array(claim, {"spec", "devices", "requests"})) {
    const Json& alternatives = json_array(request, {"firstAvailable"});
    const Json& exact = request.contains("exactly") ? json_at(request, {"exactly"}) : request;  // v1beta1 has it inline
    const Json& wanted = alternatives.empty() ? exact : alternatives.front();
    if (names_gpus(json_string(wanted, {"deviceClassName"})) && !json_bool(wanted, {"adminAccess"}))
      gpus += static_cast<double>(json_int(wanted, {"count"}, 1));
  }
  return gpus;
}

}  // namespace

std::vector<std::string> claims_of(const Json& pod) {
  std::set<std::string> used;
  for (const Json& container : json_array(pod, {"spec", "containers"})) {
    for (const Json& claim : json_array(container, {"resources", "claims"})) used.insert(json_string(claim, {"name"}));
  }
  std::vector<std::string> claims;
  for (const std::string& name : used) {
    const Json& in_spec = entry_named(json_array(pod, {"spec", "resourceClaims"}), "name", name);
    const Json& in_status = entry_named(json_array(pod, {"status", "resourceClaimStatuses"}), "name", name);
    std::string claim = json_string(in_spec, {"resourceClaimName"}, json_string(in_status, {"resourceClaimName"}));
    if (claim.empty() || std::ranges::count(claims, claim) == 0) claims.push_back(std::move(claim));
  }
  return claims;
}

void DeviceClaims::changed(const Json& claim) {
  const std::string uid = json_string(claim, {"metadata", "uid"});
  Claim& known = claims_[{json_string(claim, {"metadata", "namespace"}), json_string(claim, {"metadata", "name"})}];
  if (!json_at(claim, {"status", "allocation"}).is_null()) {
    known = {uid, allocated_gpus(claim)};
  } else if (known.uid != uid) {  // one that has been released keeps what it held
    known = {uid, requested_gpus(claim)};
  }
}

void DeviceClaims::deleted(const std::string& uid) {
  std::erase_if(claims_, [&](const auto& entry) { return entry.second.uid == uid; });
}

std::optional<double> DeviceClaims::gpus_of(const Pod& pod) const {
  if (pod.claims.empty()) return pod.gpus;
  double gpus = pod.gpus_by_limits;
  for (const std::string& name : pod.claims) {
    const auto claim = claims_.find({pod.state.kube_namespace, name});
    if (claim == claims_.end()) return std::nullopt;
    gpus += claim->second.gpus;
  }
  return gpus;
}

}  // namespace whichrank::jobs
