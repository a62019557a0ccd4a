#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "fabric/fleet.h"
#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/jobs/node_check.h"
#include "lib/jobs/node_record.h"
#include "lib/jobs/resources.h"
#include "lib/kube/base64.h"

namespace whichrank::fabric {
namespace {

// The lowest level of each scheme: Topograph's, AWS's, Google's.
constexpr std::array kSwitchLabels = {"network.topology.nvidia.com/leaf", "topology.k8s.aws/network-node-layer-3",
                                      "cloud.google.com/gce-topology-subblock"};
constexpr const char* kAgentPort = "8443";

std::string group_of(const Json& node, const std::string& switch_label) {
  std::string group = json_string(node, {"metadata", "labels", switch_label});
  for (const char* label : kSwitchLabels) {
    if (group.empty() && switch_label.empty()) group = json_string(node, {"metadata", "labels", label});
  }
  return group;
}

}  // namespace

Result<Fleet> find_fleet(const kube::Api& api, const std::string& release, const std::vector<std::string>& names,
                         const std::string& switch_label) {
  const std::string own_namespace = environment("WHICHRANK_POD_NAMESPACE");
  const kube::Reply secret = api.get(kube::object_path("v1", own_namespace, "secrets", release + "-tls"));
  if (!secret.ok()) return Error{secret.error};
  const std::string authority = kube::from_base64(json_string(secret.body, {"data", "ca.crt"}));

  Fleet fleet;
  std::set<std::string> busy;
  const Result<> pods = api.list("/api/v1/pods", "fieldSelector=status.phase%3DRunning", [&](const Json& pod) {
    const std::string node = json_string(pod, {"spec", "nodeName"});
    if (std::ranges::any_of(json_array(pod, {"spec", "containers"}), jobs::gpus_of)) busy.insert(node);
    if (json_string(pod, {"metadata", "namespace"}) != own_namespace ||
        json_string(pod, {"spec", "serviceAccountName"}) != release + "-agent")
      return;
    fleet.endpoints[node] = {http::https_url(json_string(pod, {"status", "podIP"}), kAgentPort), authority,
                             environment("WHICHRANK_TOKEN_FILE"),
                             fmt::format("{}-agent.{}.svc", release, own_namespace)};
  });
  if (!pods) return pods.error();

  std::vector<std::string> without_agent;
  const Result<> nodes = api.list("/api/v1/nodes", "", [&](const Json& node) {
    const std::string name = json_string(node, {"metadata", "name"});
    fleet.uids[name] = json_string(node, {"metadata", "uid"});
    if (!names.empty() && std::ranges::count(names, name) == 0) return;
    const std::int64_t had_ports = jobs::equipment_in(jobs::health_on(node)).active_ports;
    if (!names.empty() || had_ports > 0) fleet.expected_ports[name] = had_ports;
    if (fleet.endpoints.contains(name)) {
      fleet.nodes.push_back({.name = name, .group = group_of(node, switch_label), .is_busy = busy.contains(name)});
    } else if (fleet.expected_ports.contains(name) || !jobs::all_gpus_of(node).empty()) {
      without_agent.push_back(name);
    }
  });
  if (!nodes) return nodes.error();
  for (const std::string& name : names) {
    if (!fleet.uids.contains(name)) return Error{"no node is named " + printable(name)};
  }
  if (!without_agent.empty()) {
    fleet.untested.push_back(
        {std::move(without_agent), "No agent runs there.", "See why with `kubectl whichrank doctor`."});
  }
  return fleet;
}

}  // namespace whichrank::fabric
