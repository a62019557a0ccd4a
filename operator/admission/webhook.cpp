#include "operator/admission/webhook.h"

#include <algorithm>

#include "lib/kube/base64.h"
#include "lib/model/names.h"

namespace whichrank::op {
namespace {

bool adds_containers(const Json& patch) {
  return std::any_of(patch.begin(), patch.end(), [](const Json& operation) {
    return json_string(operation, {"path"}).starts_with("/spec/initContainers");
  });
}

// Controllers are not people. It follows the injection's patch, which makes sure that the pod has annotations.
void note_creator(const Json& admission, Json& patch) {
  const std::string user = json_string(admission, {"userInfo", "username"});
  if (user.empty() || user.starts_with("system:")) return;
  const Json::json_pointer path = Json::json_pointer("/metadata/annotations") / names::kCreatedByAnnotation;
  patch.push_back({{"op", "add"}, {"path", path.to_string()}, {"value", user}});
}

}  // namespace

Webhook::Webhook(http::Metrics& metrics, DryRun dry_run, const Teams* teams)
    : metrics_(metrics),
      injected_(metrics.counters("injected_pods_total", "Pods that were injected.").Add({})),
      dry_run_(std::move(dry_run)),
      teams_(teams) {}

void Webhook::configure(jobs::InjectionSettings settings) {
  const std::lock_guard lock(mutex_);
  settings_ = std::make_shared<const jobs::InjectionSettings>(std::move(settings));
}

bool Webhook::is_configured() const {
  const std::lock_guard lock(mutex_);
  return settings_ != nullptr;
}

void Webhook::limit_range_changed(const Json& object) {
  remember(limit_ranges_, object, json_array(object, {"spec", "limits"}));
}

void Webhook::quota_changed(const Json& object) {
  Json quota = object;
  quota["metadata"] = {{"name", json_string(object, {"metadata", "name"})}};
  remember(quotas_, object, std::move(quota));
}

void Webhook::limit_range_deleted(const std::string& uid) { forget(limit_ranges_, uid); }
void Webhook::quota_deleted(const std::string& uid) { forget(quotas_, uid); }

void Webhook::remember(Objects& objects, const Json& object, Json part) {
  const std::lock_guard lock(mutex_);
  objects[json_string(object, {"metadata", "namespace"})][json_string(object, {"metadata", "uid"})] = std::move(part);
}

void Webhook::forget(Objects& objects, const std::string& uid) {
  const std::lock_guard lock(mutex_);
  for (auto& [kube_namespace, by_uid] : objects) by_uid.erase(uid);
  std::erase_if(objects, [](const auto& entry) { return entry.second.empty(); });
}

jobs::NamespaceLimits Webhook::limits_of(const std::string& kube_namespace) const {
  const std::lock_guard lock(mutex_);
  jobs::NamespaceLimits limits{.policed = policies_.subjects_in(kube_namespace)};
  if (const auto ranges = limit_ranges_.find(kube_namespace); ranges != limit_ranges_.end()) {
    for (const auto& [uid, items] : ranges->second)
      limits.ranges.insert(limits.ranges.end(), items.begin(), items.end());
  }
  if (const auto quotas = quotas_.find(kube_namespace); quotas != quotas_.end()) {
    for (const auto& [uid, quota] : quotas->second) limits.quotas.push_back(quota);
  }
  return limits;
}

std::shared_ptr<const jobs::InjectionSettings> Webhook::settings_in(const std::string& kube_namespace) const {
  std::unique_lock lock(mutex_);
  auto settings = settings_;
  lock.unlock();
  const std::string mode = teams_ != nullptr ? teams_->of(kube_namespace).preflight_mode : "";
  if (!settings || mode.empty()) return settings;
  auto own = std::make_shared<jobs::InjectionSettings>(*settings);
  Json config = parse_json(own->preflight_config).value_or(Json::object());
  config["mode"] = mode;
  own->preflight_config = dump_json(config);
  return own;
}

Json Webhook::patch_for(const Json& admission) const {
  const auto settings = settings_in(json_string(admission, {"namespace"}));
  if (!settings || json_string(admission, {"operation"}) != "CREATE") return Json::array();
  try {
    const Json& pod = json_at(admission, {"object"});
    const std::string kube_namespace = json_string(admission, {"namespace"});
    const jobs::NamespaceLimits limits = limits_of(kube_namespace);
    const auto patch_without = [&](jobs::Omission omission, const std::string& refusal) {
      Json patch = jobs::partial_injection_patch(pod, *settings, limits, omission, refusal);
      if (!adds_containers(patch)) return patch;
      for (Json& operation : steering_.patch_for(pod, kube_namespace, wall_now()))
        patch.push_back(std::move(operation));
      note_creator(admission, patch);
      return patch;
    };
    Json whole = patch_without(jobs::Omission::none, "");
    const bool asks =
        dry_run_ && adds_containers(whole) && policies_.judged_in(kube_namespace) && policies_.allow_dry_runs();
    if (!asks) return whole;
    return accepted_patch(pod, kube_namespace, std::move(whole), patch_without, dry_run_);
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
    if (adds_containers(patch) && !json_bool(admission, {"dryRun"})) injected_.Increment();
  }
  return {.body = body + "}}"};
}

}  // namespace whichrank::op
