#include "cli/cluster/locked_out.h"

#include <algorithm>

#include "cli/cluster/objects.h"
#include "lib/jobs/selectors.h"
#include "lib/model/names.h"

namespace whichrank::cli {
namespace {

// A node of the GPU Operator's is cordoned instead, which every DaemonSet tolerates.
bool would_get_hard_taint(const Json& node) {
  for (const auto& label : json_object(node, {"metadata", "labels"}).items()) {
    if (label.key().starts_with("nvidia.com/gpu.deploy.")) return false;
  }
  return gpus_on(node) > 0;
}

bool daemon_runs_on(const Json& pod_spec, const Json& node) {
  const auto keeps_it_off = [&](const Json& taint) {
    const std::string key = json_string(taint, {"key"});
    // The DaemonSet controller adds tolerations for Kubernetes' own taints.
    if (key == names::kFaultTaint || key.starts_with("node.kubernetes.io/")) return false;
    return json_string(taint, {"effect"}) != "PreferNoSchedule" && !jobs::tolerates(pod_spec, taint);
  };
  const Json& taints = json_array(node, {"spec", "taints"});
  return jobs::selects_node(pod_spec, node) && std::none_of(taints.begin(), taints.end(), keeps_it_off);
}

}  // namespace

bool taints_nodes(const Json& operator_pod) {
  const std::string settings = json_string(operator_pod, {"metadata", "annotations", "whichrank.dev/settings"});
  return json_bool(parse_json(settings).value_or({}), {"nodes", "taint"});
}

std::vector<std::string> daemon_sets_locked_out(const Json& daemon_sets, const Json& nodes) {
  const Json fault_taint = {{"key", names::kFaultTaint}, {"effect", "NoSchedule"}};
  std::vector<std::string> locked_out;
  for (const Json& daemon_set : daemon_sets) {
    const Json& spec = json_object(daemon_set, {"spec", "template", "spec"});
    const auto would_lose = [&](const Json& node) { return would_get_hard_taint(node) && daemon_runs_on(spec, node); };
    if (jobs::tolerates(spec, fault_taint) || std::none_of(nodes.begin(), nodes.end(), would_lose)) continue;
    locked_out.push_back(json_string(daemon_set, {"metadata", "namespace"}) + "/" + name_of(daemon_set));
  }
  return locked_out;
}

}  // namespace whichrank::cli
