#include "lib/kube/serving_secret.h"

#include "lib/kube/base64.h"

namespace whichrank::kube {

Result<Secret> read_secret(const Api& api, const std::string& kube_namespace, const std::string& name) {
  const Reply reply = api.get(object_path("v1", kube_namespace, "secrets", name));
  if (!reply.ok()) return Error{"cannot read the Secret " + name + ": " + reply.error};
  Secret secret{.version = json_string(reply.body, {"metadata", "resourceVersion"})};
  for (const auto& [key, value] : json_object(reply.body, {"data"}).items()) {
    secret.data[key] = from_base64(json_string(value, {}));
  }
  return secret;
}

Result<> write_secret(const Api& api, const std::string& kube_namespace, const std::string& name,
                      const Secret& secret) {
  Json patch = {{"metadata", {{"resourceVersion", secret.version}}}};
  for (const auto& [key, value] : secret.data) patch["data"][key] = base64(value);
  const Reply reply = api.merge_patch(object_path("v1", kube_namespace, "secrets", name), patch);
  if (!reply.ok()) return Error{"cannot write the Secret " + name + ": " + reply.error};
  return {};
}

Result<Secret> serve_secret(const Api& api, const std::string& kube_namespace, const std::string& name,
                            const std::vector<http::Server*>& servers) {
  Result<Secret> secret = read_secret(api, kube_namespace, name);
  if (!secret) return secret;
  if (secret->data["tls.crt"].empty()) return Error{"waiting for a certificate in the Secret " + name};
  for (http::Server* server : servers) {
    const Result<> set = server->set_certificate(secret->data["tls.crt"], secret->data["tls.key"]);
    if (!set) return set.error();
  }
  return secret;
}

}  // namespace whichrank::kube
