#include "operator/admission/webhook.h"

#include "lib/kube/base64.h"

namespace whichrank::op {

Webhook::Webhook(http::Metrics& metrics)
    : metrics_(metrics), injected_(metrics.counters("injected_pods_total", "Pods that got both containers.").Add({})) {}

void Webhook::configure(jobs::InjectionSettings settings) {
  const std::lock_guard lock(mutex_);
  settings_ = std::make_shared<const jobs::InjectionSettings>(std::move(settings));
}

bool Webhook::is_configured() const {
  const std::lock_guard lock(mutex_);
  return settings_ != nullptr;
}

void Webhook::limit_range_changed(const Json& object) {
  const std::lock_guard lock(mutex_);
  limit_ranges_[json_string(object, {"metadata", "namespace"})][json_string(object, {"metadata", "uid"})] =
      json_array(object, {"spec", "limits"});
}

void Webhook::limit_range_deleted(const std::string& uid) {
  const std::lock_guard lock(mutex_);
  for (auto& [kube_namespace, ranges] : limit_ranges_) ranges.erase(uid);
  std::erase_if(limit_ranges_, [](const auto& entry) { return entry.second.empty(); });
}

Json Webhook::patch_for(const Json& admission) const {
  std::unique_lock lock(mutex_);
  const auto settings = settings_;
  Json limits = Json::array();
  if (const auto ranges = limit_ranges_.find(json_string(admission, {"namespace"})); ranges != limit_ranges_.end()) {
    for (const auto& [uid, items] : ranges->second) limits.insert(limits.end(), items.begin(), items.end());
  }
  lock.unlock();
  if (!settings || json_string(admission, {"operation"}) != "CREATE") return Json::array();
  try {
    return jobs::injection_patch(json_at(admission, {"object"}), *settings, limits);
  } catch (const Json::exception& error) {
    metrics_.error("webhook", std::string("left a pod alone: ") + error.what());
    return Json::array();
  }
}

http::Response Webhook::review(const http::Request& request) const {
  if (request.method != "POST" || request.path != "/inject") return http::Response::text(404, "no such route");
  const auto review = parse_json(request.body);
  if (!review) return http::Response::text(400, review.error().message);
  const Json& admission = json_at(*review, {"request"});
  if (!admission.is_object()) return http::Response::text(400, "not an AdmissionReview");

  // Base64 needs no escaping, so the long part is spliced in as it is.
  std::string body =
      R"({"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{"allowed":true,"uid":)" +
      dump_json(json_string(admission, {"uid"}));
  if (const Json patch = patch_for(admission); !patch.empty()) {
    body += R"(,"patchType":"JSONPatch","patch":")" + kube::base64(dump_json(patch)) + '"';
    if (!json_bool(admission, {"dryRun"})) injected_.Increment();
  }
  return {.body = body + "}}"};
}

}  // namespace whichrank::op
