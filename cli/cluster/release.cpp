#include "cli/cluster/release.h"

#include "cli/cluster/objects.h"

namespace whichrank::cli {

Result<Release> find_release(const Kubectl& kubectl) {
  const std::vector<std::string> query{
      "pods", "--selector=app.kubernetes.io/name=whichrank,app.kubernetes.io/component=operator"};
  bool everywhere = false;
  Result<Json> pods = kubectl.list_widely(query, everywhere);
  if (pods && pods->empty() && !everywhere) pods = kubectl.in("").list_widely(query, everywhere);
  if (!pods) return pods.error();
  for (const Json& pod : *pods) {
    if (!is_ready(pod) || !json_at(pod, {"metadata", "deletionTimestamp"}).is_null()) continue;
    return Release{kubectl.in(json_string(pod, {"metadata", "namespace"})),
                   json_string(pod, {"spec", "serviceAccountName"}), name_of(pod)};
  }
  return Error{
      "no pod of whichrank's operator is ready; name its namespace with -n, or see `kubectl whichrank doctor`"};
}

}  // namespace whichrank::cli
