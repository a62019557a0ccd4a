#include "operator/admission/steering.h"

#include "lib/model/exit_codes.h"

namespace whichrank::op {
namespace {

constexpr Seconds kAvoidFor = 1h;
constexpr std::size_t kMostNodes = 16;
// A preference, so that a pod with nowhere else to go still runs. It is repeated to outweigh one of the pod's own.
constexpr int kHeaviestWeight = 100;
constexpr int kRepeats = 3;

std::string key_of(const std::string& kube_namespace, const std::string& kind, const std::string& name) {
  return kube_namespace + "/" + kind + "/" + name;
}

}  // namespace

void Steering::remember(const std::string& job, const std::string& node, WallTime at, WallTime now) {
  if (node.empty() || now - at > kAvoidFor) return;
  const std::lock_guard lock(mutex_);
  for (auto& [key, nodes] : avoided_)
    std::erase_if(nodes, [&](const auto& entry) { return now - entry.second > kAvoidFor; });
  std::erase_if(avoided_, [](const auto& entry) { return entry.second.empty(); });
  auto& nodes = avoided_[job];
  if (nodes.size() < kMostNodes || nodes.contains(node)) nodes[node] = std::max(nodes[node], at);
}

// A replacement may be created before the Diagnosis is.
void Steering::pod_changed(const jobs::Pod& pod, WallTime now) {
  if (pod.preflight_exit != kExitNodeFault) return;
  remember(key_of(pod.state.kube_namespace, pod.job.kind, pod.job.name), pod.state.node,
           pod.state.ended_at.value_or(now), now);
}

void Steering::diagnosis_changed(const Json& object, WallTime now) {
  const std::string owner = json_string(object, {"status", "owner"});
  if ((owner != "node" && owner != "fabric") || json_string(object, {"status", "kind"}) == "pause") return;
  const std::string job =
      key_of(json_string(object, {"metadata", "namespace"}), json_string(object, {"spec", "job", "kind"}),
             json_string(object, {"spec", "job", "name"}));
  WallTime at = parse_time(json_string(object, {"status", "published"})).value_or(now);
  // Repeats of a node's fault are on the same node.
  for (const Json& occurrence : json_array(object, {"status", "incident", "occurrences"}))
    at = std::max(at, parse_time(json_string(occurrence, {"began"})).value_or(at));
  for (const Json& culprit : json_array(object, {"status", "culprits"}))
    remember(job, json_string(culprit, {"node"}), at, now);
}

Json Steering::patch_for(const Json& pod, const std::string& kube_namespace, WallTime now) const {
  const std::lock_guard lock(mutex_);
  if (avoided_.empty()) return Json::array();
  const jobs::JobRef job = jobs::job_ref_of(pod);
  const auto found = avoided_.find(key_of(kube_namespace, job.kind, job.name));
  if (found == avoided_.end()) return Json::array();
  Json elsewhere = Json::array();
  for (const auto& [node, at] : found->second) {
    if (now - at <= kAvoidFor)
      elsewhere.push_back({{"key", "metadata.name"}, {"operator", "NotIn"}, {"values", Json::array({node})}});
  }
  if (elsewhere.empty()) return elsewhere;
  Json affinity = json_object(pod, {"spec", "affinity"});
  for (int i = 0; i < kRepeats; ++i) {
    affinity["nodeAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"].push_back(
        {{"weight", kHeaviestWeight}, {"preference", {{"matchFields", elsewhere}}}});
  }
  return Json::array({{{"op", "add"}, {"path", "/spec/affinity"}, {"value", std::move(affinity)}}});
}

}  // namespace whichrank::op
