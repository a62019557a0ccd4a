#include "cli/cluster/trial_pods.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <set>

#include "cli/cluster/objects.h"
#include "lib/base/text.h"
#include "lib/jobs/resources.h"

namespace whichrank::cli {
namespace {

constexpr std::size_t kMostCopiesTried = 5;

// It passes Pod Security `restricted`. With an emptyDir a pod gets our volumes too.
constexpr const char* kTrialSpec = R"({
  "containers": [{"name": "probe", "image": "none", "resources": {"limits": {"nvidia.com/gpu": "1"}},
    "volumeMounts": [{"name": "shm", "mountPath": "/dev/shm"}],
    "securityContext": {"runAsNonRoot": true, "allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]},
                        "seccompProfile": {"type": "RuntimeDefault"}}}],
  "volumes": [{"name": "shm", "emptyDir": {"medium": "Memory", "sizeLimit": "1Gi"}}]})";

struct TrialShape {
  const char* name;
  const char* change;  // a merge patch for the container
};
constexpr std::array<TrialShape, 8> kTrialShapes = {{
    {"a Guaranteed pod", R"({"resources": {"limits": {"cpu": "1", "memory": "1Gi"}}})"},
    {"a Burstable pod",
     R"({"resources": {"requests": {"cpu": "500m", "memory": "1Gi"}, "limits": {"cpu": "1", "memory": "1Gi"}}})"},
    {"a Burstable pod with no limits", R"({"resources": {"requests": {"cpu": "1", "memory": "1Gi"}}})"},
    {"a BestEffort pod", "{}"},
    // Its preflight runs as root.
    {"a Guaranteed pod with IPC_LOCK", R"({"resources": {"limits": {"cpu": "1", "memory": "1Gi"}},
       "securityContext": {"runAsNonRoot": null, "capabilities": {"add": ["IPC_LOCK"]}}})"},
    // For any cap of up to 15 on the sum of a pod's GPUs, one size is within it alone and over it with its preflight.
    {"a pod with 2 GPUs", R"({"resources": {"limits": {"cpu": "4", "memory": "8Gi", "nvidia.com/gpu": "2"}}})"},
    {"a pod with 4 GPUs", R"({"resources": {"limits": {"cpu": "16", "memory": "64Gi", "nvidia.com/gpu": "4"}}})"},
    {"a pod with 8 GPUs", R"({"resources": {"limits": {"cpu": "64", "memory": "512Gi", "nvidia.com/gpu": "8"}}})"},
}};

TrialPod shaped_pod(const TrialShape& shape) {
  Json pod = {{"metadata", Json::object()}, {"spec", *parse_json(kTrialSpec)}};
  pod["spec"]["containers"][0].merge_patch(*parse_json(shape.change));
  return {shape.name, std::move(pod)};
}

Json without_injected(const Json& entries) {
  Json kept = Json::array();
  for (const Json& entry : entries) {
    if (!json_string(entry, {"name"}).starts_with("whichrank-")) kept.push_back(entry);
  }
  return kept;
}

// The copy goes on kubectl's command line, which other users can read, so it loses what may hold a secret.
Json copy_to_submit(const Json& pod) {
  Json copy = {{"metadata", Json::object()}, {"spec", json_object(pod, {"spec"})}};
  for (const char* part : {"labels", "annotations"}) {
    for (const auto& entry : json_object(pod, {"metadata", part}).items()) {
      if (entry.key().starts_with("whichrank.dev/") || entry.key().starts_with("kubectl.kubernetes.io/")) continue;
      copy["metadata"][part][entry.key()] = entry.value();
    }
  }
  Json& spec = copy["spec"];
  for (const char* key : {"nodeName", "ephemeralContainers"}) spec.erase(key);
  spec["volumes"] = without_injected(json_array(spec, {"volumes"}));
  for (const char* list : {"initContainers", "containers"}) {
    spec[list] = without_injected(json_array(spec, {list}));
    for (Json& container : spec[list]) {
      for (const char* key : {"command", "args"}) container.erase(key);
      container["volumeMounts"] = without_injected(json_array(container, {"volumeMounts"}));
      if (!container.contains("env")) continue;
      for (Json& variable : container["env"]) variable.erase("value");
    }
  }
  return copy;
}

bool is_gpu_trial(const TrialPod& trial) {
  const Json& containers = json_array(trial.pod, {"spec", "containers"});
  return std::any_of(containers.begin(), containers.end(), [](const Json& one) { return jobs::gpus_of(one) > 0; });
}

// Those with GPUs come first.
std::vector<TrialPod> copies_in(const Kubectl& tenant) {
  std::vector<TrialPod> copies;
  for (const std::string kind : {"pod", "job", "cronjob", "deployment", "statefulset"}) {
    for (const Json& object : tenant.list({kind + "s"}).value_or(Json::array())) {
      const Json& workload = kind == "cronjob" ? json_at(object, {"spec", "jobTemplate"}) : object;
      const Json& pod = kind == "pod" ? object : json_at(workload, {"spec", "template"});
      if (json_array(pod, {"spec", "containers"}).empty()) continue;
      copies.push_back({"a copy of " + kind + " " + name_of(object), copy_to_submit(pod)});
    }
  }
  std::stable_partition(copies.begin(), copies.end(), is_gpu_trial);
  return copies;
}

}  // namespace

TrialPod plain_trial_pod() { return shaped_pod(kTrialShapes.front()); }

std::vector<TrialPod> trial_pods(const Kubectl& tenant) {
  std::vector<TrialPod> copies = copies_in(tenant);
  std::vector<TrialPod> trials;
  for (const TrialShape& shape : kTrialShapes) {
    Json& pod = trials.emplace_back(shaped_pod(shape)).pod;
    if (copies.empty()) continue;
    const Json& model = copies.front().pod;
    pod["metadata"] = model["metadata"];
    for (const Json& container : model["spec"]["containers"]) {
      pod["spec"]["containers"][0]["image"] = json_string(container, {"image"}, "none");
    }
  }
  std::set<std::string> kinds;
  for (TrialPod& copy : copies) {
    if (!is_gpu_trial(copy) || kinds.size() == kMostCopiesTried) break;
    std::string kind;
    for (const Json& container : copy.pod["spec"]["containers"]) {
      kind += json_string(container, {"image"}) + dump_json(json_at(container, {"resources"}));
    }
    if (kinds.insert(kind).second) trials.push_back(std::move(copy));
  }
  return trials;
}

Json labels_to_try(const Kubectl& kubectl) {
  const auto is_alphanumeric = [](unsigned char c) { return std::isalnum(c) != 0; };
  const auto fits_key = [&](char c) {
    return is_alphanumeric(c) || std::string_view("-_./").find(c) != std::string::npos;
  };
  Json labels = Json::object();
  for (const Json& policy : kubectl.list({"validatingadmissionpolicies"}).value_or(Json::array())) {
    for (const Json& validation : json_array(policy, {"spec", "validations"})) {
      std::string expression = json_string(validation, {"expression"});
      if (expression.find("labels") == std::string::npos) continue;
      std::ranges::replace(expression, '"', '\'');
      for (const std::string& word : split(expression, '\'')) {
        if (!is_alphanumeric(word.front()) || !is_alphanumeric(word.back()) || word.starts_with("whichrank.dev/"))
          continue;
        if (std::ranges::all_of(word, fits_key)) labels[word] = "whichrank-doctor";
      }
    }
  }
  for (const TrialPod& copy : copies_in(kubectl)) labels.update(json_object(copy.pod, {"metadata", "labels"}));
  return labels;
}

}  // namespace whichrank::cli
