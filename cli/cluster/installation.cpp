#include "cli/cluster/installation.h"

#include <algorithm>

#include "cli/cluster/objects.h"
#include "lib/model/names.h"

namespace whichrank::cli {
namespace {

constexpr std::size_t kMostNamespacesTried = 20;

// The webhook leaves its own namespace and kube-system alone, so a probe there would prove nothing.
bool is_exempt(const Installation& seen, const std::string& kube_namespace) {
  const auto is_there = [&](const Json& pod) { return json_string(pod, {"metadata", "namespace"}) == kube_namespace; };
  return kube_namespace == "kube-system" || (seen.pods && std::ranges::any_of(*seen.pods, is_there));
}

// The probe's namespace, and unless the user chose one, those that have opted in.
std::vector<std::string> namespaces_to_try(const Kubectl& kubectl, const Installation& seen,
                                           const std::string& probed) {
  std::vector<std::string> chosen = {probed};
  if (!kubectl.kube_namespace.empty() || !seen.opted_in) return chosen;
  for (const Json& object : *seen.opted_in) {
    if (name_of(object) != probed && chosen.size() < kMostNamespacesTried) chosen.push_back(name_of(object));
  }
  return chosen;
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
      .daemon_sets = kubectl.list({"daemonsets", "--all-namespaces"}),
      .opted_in = kubectl.list({"namespaces", std::string("--selector=") + names::kInjectLabel + "=enabled"}),
      .probe = submit_probe(kubectl)};
  seen.unreported =
      kubectl.list_widely({"pods", std::string("--selector=") + names::kUnreportedLabel}, seen.unreported_everywhere);
  bool everywhere = false;
  seen.left_out = kubectl.list_widely({"pods", std::string("--selector=") + names::kLeftOutLabel}, everywhere);
  seen.unwatched = kubectl.list_widely({"pods", std::string("--selector=") + names::kUnwatchedLabel}, everywhere);
  seen.injected = kubectl.list_widely({"pods", std::string("--selector=") + names::kInjectedLabel}, everywhere);
  if (seen.probe && is_exempt(seen, json_string(*seen.probe, {"metadata", "namespace"}))) {
    seen.probe = submit_probe(
        kubectl.in(seen.opted_in && !seen.opted_in->empty() ? name_of(seen.opted_in->front()) : "default"));
  }
  const std::string probed = seen.probe ? json_string(*seen.probe, {"metadata", "namespace"}) : kubectl.kube_namespace;
  for (const std::string& kube_namespace : namespaces_to_try(kubectl, seen, probed)) {
    std::ranges::move(try_admission(kubectl.in(kube_namespace)), std::back_inserter(seen.trials));
  }
  return seen;
}

}  // namespace whichrank::cli
