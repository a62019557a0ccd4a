#include "operator/admission/cluster_version.h"

#include "lib/base/text.h"

namespace whichrank::op {

bool kubelets_check_pull_secrets(const kube::Api& api) {
  // KubeletEnsureSecretPulledImages is on from here, and no kubelet is newer than its API server.
  constexpr int kFirstMinor = 35;
  const std::vector<std::string> parts = split(json_string(api.get("/version").body, {"gitVersion"}), '.');
  return parts.size() < 2 || parse_int(parts[1]).value_or(kFirstMinor) >= kFirstMinor;
}

}  // namespace whichrank::op
