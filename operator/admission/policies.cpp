#include "operator/admission/policies.h"

#include <algorithm>
#include <ranges>

#include "lib/jobs/selectors.h"

namespace whichrank::op {
namespace {

constexpr const char* kNamespaceNameLabel = "kubernetes.io/metadata.name";
constexpr const char* kDryRunGuard = "dry-run-guard";

// The webhooks of Kueue, JobSet, LeaderWorkerSet, Volcano and GKE itself guard their own fields, not a site's rules.
constexpr std::array kControllerWebhooks = {".kb.io", ".volcano.sh", ".gke.io"};

// A webhook's rules cannot be seen. Assuming one on runAsUser would cost every pod with IPC_LOCK its enforced
// preflight, so that one is left to `doctor`.
constexpr jobs::PolicySubjects kWebhookSubjects{
    .resources = true, .security = true, .probes = true, .pull_policy = true, .volume_sizes = true};

bool lists_or_has_wildcard(const Json& list, std::string_view wanted) {
  return std::any_of(list.begin(), list.end(), [&](const Json& entry) {
    const std::string text = json_string(entry, {});
    return text == wanted || text == "*" || text == "*/*";
  });
}

bool matches_new_pods(const Json& rules) {
  return std::any_of(rules.begin(), rules.end(), [](const Json& rule) {
    return lists_or_has_wildcard(json_array(rule, {"apiGroups"}), "") &&
           lists_or_has_wildcard(json_array(rule, {"resources"}), "pods") &&
           lists_or_has_wildcard(json_array(rule, {"operations"}), "CREATE");
  });
}

// Of a namespace's labels only its name is known here, so any other requirement may be met.
bool may_select(const Json& selector, const std::string& kube_namespace) {
  const std::string named = json_string(selector, {"matchLabels", kNamespaceNameLabel}, kube_namespace);
  const Json labels = {{kNamespaceNameLabel, kube_namespace}};
  const auto may_be_met = [&](const Json& requirement) {
    return json_string(requirement, {"key"}) != kNamespaceNameLabel || jobs::meets_requirement(labels, requirement);
  };
  const Json& requirements = json_array(selector, {"matchExpressions"});
  return named == kube_namespace && std::all_of(requirements.begin(), requirements.end(), may_be_met);
}

// A CEL expression has to name a field to read it. Both of our containers are among the pod's initContainers.
jobs::PolicySubjects subjects_named_in(const Json& policy_spec) {
  std::string expressions;
  for (const char* list : {"validations", "variables"}) {
    for (const Json& entry : json_array(policy_spec, {list})) expressions += json_string(entry, {"expression"}) + "\n";
  }
  const auto names = [&](const char* field) { return expressions.find(field) != std::string::npos; };
  const bool sees_ours = names("initContainers");
  return {.resources = sees_ours && names("resources"),
          .security = sees_ours && names("securityContext"),
          .probes = sees_ours && names("Probe"),
          .pull_policy = sees_ours && names("imagePullPolicy"),
          .volume_sizes = names("sizeLimit"),
          .user_id = sees_ours && names("runAsUser")};
}

std::vector<Json> selectors_of_policy_webhooks(const Json& configuration) {
  std::vector<Json> selectors;
  for (const Json& webhook : json_array(configuration, {"webhooks"})) {
    const std::string name = json_string(webhook, {"name"});
    if (std::ranges::any_of(kControllerWebhooks, [&](const char* suffix) { return name.ends_with(suffix); })) continue;
    if (matches_new_pods(json_array(webhook, {"rules"}))) selectors.push_back(json_at(webhook, {"namespaceSelector"}));
  }
  return selectors;
}

}  // namespace

// The items of a list have no `kind`, so each is known by its fields.
void AdmissionPolicies::changed(const Json& object) {
  const std::string uid = json_string(object, {"metadata", "uid"});
  const Json& spec = json_object(object, {"spec"});
  const std::lock_guard lock(mutex_);
  if (spec.contains("policyName")) {
    bindings_.erase(uid);
    if (!lists_or_has_wildcard(json_array(spec, {"validationActions"}), "Deny")) return;
    bindings_[uid] = {json_string(spec, {"policyName"}), json_at(spec, {"matchResources", "namespaceSelector"})};
  } else if (spec.contains("matchConstraints")) {
    policies_.erase(uid);
    if (!matches_new_pods(json_array(spec, {"matchConstraints", "resourceRules"}))) return;
    policies_[uid] = {json_string(object, {"metadata", "name"}),
                      json_at(spec, {"matchConstraints", "namespaceSelector"}), subjects_named_in(spec),
                      json_string(object, {"metadata", "labels", "app.kubernetes.io/component"}) == kDryRunGuard};
  } else {
    webhook_selectors_[uid] = selectors_of_policy_webhooks(object);
  }
}

void AdmissionPolicies::deleted(const std::string& uid) {
  const std::lock_guard lock(mutex_);
  policies_.erase(uid);
  bindings_.erase(uid);
  webhook_selectors_.erase(uid);
}

bool AdmissionPolicies::allow_dry_runs() const {
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(std::views::values(policies_), [&](const Policy& policy) {
    const auto binds_it = [&](const Binding& binding) { return binding.policy == policy.name; };
    return policy.is_ours && std::ranges::any_of(std::views::values(bindings_), binds_it);
  });
}

jobs::PolicySubjects AdmissionPolicies::subjects_in(const std::string& kube_namespace) const {
  return judged_in(kube_namespace).value_or(jobs::PolicySubjects());
}

std::optional<jobs::PolicySubjects> AdmissionPolicies::judged_in(const std::string& kube_namespace) const {
  const std::lock_guard lock(mutex_);
  const auto applies = [&](const Json& selector) { return may_select(selector, kube_namespace); };
  jobs::PolicySubjects subjects;
  for (const std::vector<Json>& selectors : std::views::values(webhook_selectors_)) {
    if (std::any_of(selectors.begin(), selectors.end(), applies)) subjects = kWebhookSubjects;
  }
  bool is_judged = subjects == kWebhookSubjects;
  for (const Policy& policy : std::views::values(policies_)) {
    if (policy.is_ours) continue;
    const auto binds_it = [&](const Binding& binding) {
      return binding.policy == policy.name && applies(binding.namespace_selector);
    };
    if (!applies(policy.namespace_selector) || std::ranges::none_of(std::views::values(bindings_), binds_it)) continue;
    is_judged = true;
    subjects.resources |= policy.subjects.resources;
    subjects.security |= policy.subjects.security;
    subjects.probes |= policy.subjects.probes;
    subjects.pull_policy |= policy.subjects.pull_policy;
    subjects.volume_sizes |= policy.subjects.volume_sizes;
    subjects.user_id |= policy.subjects.user_id;
  }
  return is_judged ? std::optional(subjects) : std::nullopt;
}

}  // namespace whichrank::op
