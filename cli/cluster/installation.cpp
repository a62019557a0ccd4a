#include "cli/cluster/installation.h"

#include <algorithm>

#include "cli/cluster/objects.h"
#include "lib/model/names.h"

namespace whichrank::cli {
namespace {

// It passes Pod Security `restricted`, and has the requests that a quota may demand.
constexpr const char* kProbePod = R"({"spec": {"containers": [{"name": "probe", "image": "none",
  "resources": {"limits": {"nvidia.com/gpu": "1", "cpu": "1", "memory": "1Gi"}},
  "securityContext": {"runAsNonRoot": true, "allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]},
                      "seccompProfile": {"type": "RuntimeDefault"}}}]}})";

// The webhook leaves its own namespace and kube-system alone, so a probe there would prove nothing.
bool is_exempt(const Installation& seen, const std::string& kube_namespace) {
  const auto is_there = [&](const Json& pod) { return json_string(pod, {"metadata", "namespace"}) == kube_namespace; };
  return kube_namespace == "kube-system" || (seen.pods && std::ranges::any_of(*seen.pods, is_there));
}

Result<Json> probe(const Kubectl& kubectl) {
  return kubectl.json({"run", "whichrank-doctor", "--image=none", "--dry-run=server",
                       std::string("--labels=") + names::kInjectLabel + "=enabled",
                       std::string("--overrides=") + kProbePod});
}

}  // namespace

Result<Installation> read_installation(const Kubectl& kubectl) {
  Result<Json> version = kubectl.json({"version"});
  if (!version) return version.error();
  const std::string ours = "--selector=app.kubernetes.io/name=whichrank";
  Installation seen{
      .version = *std::move(version),
      .diagnoses = kubectl.list({"diagnoses.whichrank.dev", "--field-selector=metadata.name=none"}),
      .webhooks = kubectl.list({"mutatingwebhookconfigurations", ours}),
      .pods = kubectl.list({"pods", ours, "--all-namespaces"}),
      .leases = kubectl.list({"leases", ours, "--all-namespaces"}),
      .nodes = kubectl.list({"nodes"}),
      .opted_in = kubectl.list({"namespaces", std::string("--selector=") + names::kInjectLabel + "=enabled"}),
      .probe = probe(kubectl)};
  seen.unreported =
      kubectl.list_widely({"pods", std::string("--selector=") + names::kUnreportedLabel}, seen.unreported_everywhere);
  bool everywhere = false;
  seen.left_out = kubectl.list_widely({"pods", std::string("--selector=") + names::kLeftOutLabel}, everywhere);
  seen.unwatched = kubectl.list_widely({"pods", std::string("--selector=") + names::kUnwatchedLabel}, everywhere);
  if (seen.probe && is_exempt(seen, json_string(*seen.probe, {"metadata", "namespace"}))) {
    seen.probe =
        probe(kubectl.in(seen.opted_in && !seen.opted_in->empty() ? name_of(seen.opted_in->front()) : "default"));
  }
  return seen;
}

}  // namespace whichrank::cli
