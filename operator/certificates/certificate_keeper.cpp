#include "operator/certificates/certificate_keeper.h"

#include "lib/kube/base64.h"
#include "lib/kube/serving_secret.h"
#include "operator/certificates/certificates.h"

namespace whichrank::op {
namespace {

template <typename Rotate>
Result<SecretData> update_secret(const kube::Api& api, const Settings& settings, const std::string& name,
                                 const Rotate& rotate) {
  const auto secret = kube::read_secret(api, settings.kube_namespace, name);
  if (!secret) return secret.error();
  Result<SecretData> data = rotate(secret->data);
  if (!data || *data == secret->data) return data;
  const Result<> written = kube::write_secret(api, settings.kube_namespace, name, {*data, secret->version});
  if (!written) return written.error();
  return data;
}

Result<> trust_in_webhook(const kube::Api& api, const std::string& name, const std::string& roots) {
  const std::string path =
      kube::object_path("admissionregistration.k8s.io/v1", "", "mutatingwebhookconfigurations", name);
  kube::Reply reply = api.get(path);
  Json stale = Json::array();
  for (const Json& webhook : json_array(reply.body, {"webhooks"})) {
    if (json_string(webhook, {"clientConfig", "caBundle"}) == kube::base64(roots)) continue;
    stale.push_back({{"name", json_string(webhook, {"name"})}, {"clientConfig", {{"caBundle", kube::base64(roots)}}}});
  }
  if (!stale.empty()) reply = api.strategic_patch(path, {{"webhooks", stale}});
  if (!reply.ok()) return Error{"cannot give the webhook its roots: " + reply.error};
  return {};
}

}  // namespace

Result<> keep_certificates(const kube::Api& api, const Settings& settings, WallTime now) {
  const auto authority = update_secret(api, settings, settings.name + "-authority",
                                       [&](const SecretData& data) { return rotate_authority(data, now); });
  if (!authority) return authority.error();
  if (Result<> trusted = trust_in_webhook(api, settings.name, authority->at("ca.crt")); !trusted) return trusted;
  // The agent has a name of its own, so that a node cannot pose as the webhook.
  for (const std::string& service : {settings.name, settings.agent_name()}) {
    const auto leaf = update_secret(api, settings, service + "-tls", [&](const SecretData& data) {
      return rotate_leaf(data, *authority, settings.dns_name(service), settings.certificate_lifetime, now);
    });
    if (!leaf) return leaf.error();
  }
  return {};
}

}  // namespace whichrank::op
