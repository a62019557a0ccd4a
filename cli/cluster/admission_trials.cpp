#include "cli/cluster/admission_trials.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "lib/base/output.h"
#include "lib/base/text.h"
#include "lib/model/names.h"

namespace whichrank::cli {
namespace {

constexpr std::size_t kLongestRefusal = 400;
constexpr const char* kNoImage = "none";

// It passes Pod Security `restricted`.
constexpr const char* kTrialContainer = R"({"name": "probe", "resources": {"limits": {"nvidia.com/gpu": "1"}},
  "securityContext": {"runAsNonRoot": true, "allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]},
                      "seccompProfile": {"type": "RuntimeDefault"}}})";

struct TrialShape {
  const char* name;
  const char* change;  // a merge patch for kTrialContainer
};
constexpr std::array<TrialShape, 5> kTrialShapes = {{
    {"a Guaranteed pod", R"({"resources": {"limits": {"cpu": "1", "memory": "1Gi"}}})"},
    {"a Burstable pod",
     R"({"resources": {"requests": {"cpu": "500m", "memory": "1Gi"}, "limits": {"cpu": "1", "memory": "1Gi"}}})"},
    {"a Burstable pod with no limits", R"({"resources": {"requests": {"cpu": "1", "memory": "1Gi"}}})"},
    {"a BestEffort pod", "{}"},
    // Its preflight runs as root.
    {"a Guaranteed pod with IPC_LOCK", R"({"resources": {"limits": {"cpu": "1", "memory": "1Gi"}},
       "securityContext": {"runAsNonRoot": null, "capabilities": {"add": ["IPC_LOCK"]}}})"},
}};

Result<Json> submit_trial(const Kubectl& kubectl, const TrialShape& shape, const std::string& image,
                          const char* inject) {
  Json container = *parse_json(kTrialContainer);
  container.merge_patch(*parse_json(shape.change));
  container["image"] = image;
  Json overrides;
  overrides["spec"]["containers"].push_back(std::move(container));
  // With an emptyDir a pod gets our volumes too.
  overrides["spec"]["volumes"].push_back({{"name", "shm"}, {"emptyDir", {{"medium", "Memory"}, {"sizeLimit", "1Gi"}}}});
  return kubectl.json({"run", "whichrank-doctor", std::string("--image=") + kNoImage, "--dry-run=server",
                       fmt::format("--labels={}={}", names::kInjectLabel, inject),
                       "--overrides=" + dump_json(overrides)});
}

// A policy on registries would refuse a made-up image, with or without injection.
std::string image_in_use(const Kubectl& tenant) {
  const Json pods = tenant.list({"pods", "--field-selector=status.phase=Running"}).value_or({});
  for (const Json& pod : pods) {
    for (const Json& container : json_array(pod, {"spec", "containers"})) {
      if (container.contains("image")) return json_string(container, {"image"});
    }
  }
  return kNoImage;
}

}  // namespace

Result<Json> submit_probe(const Kubectl& kubectl) {
  return submit_trial(kubectl, kTrialShapes.front(), kNoImage, "enabled");
}

std::vector<AdmissionTrial> try_admission(const Kubectl& tenant) {
  const std::string image = image_in_use(tenant);
  const std::string where = tenant.kube_namespace.empty() ? "this namespace" : "namespace " + tenant.kube_namespace;
  std::vector<AdmissionTrial> trials;
  for (const TrialShape& shape : kTrialShapes) {
    AdmissionTrial& trial = trials.emplace_back(AdmissionTrial{.pod = fmt::format("{} in {}", shape.name, where)});
    const Result<Json> injected = submit_trial(tenant, shape, image, "enabled");
    if (injected) continue;
    trial.refusal = shorten(injected.error().message, kLongestRefusal);
    trial.outcome = submit_trial(tenant, shape, image, "disabled") ? TrialOutcome::refused_if_injected
                                                                   : TrialOutcome::refused_anyway;
  }
  return trials;
}

Finding judge_admission(const std::vector<AdmissionTrial>& trials) {
  const auto count = [&](TrialOutcome outcome) {
    return std::ranges::count(trials, outcome, &AdmissionTrial::outcome);
  };
  const auto harmed = std::ranges::find(trials, TrialOutcome::refused_if_injected, &AdmissionTrial::outcome);
  if (harmed != trials.end()) {
    return {
        .status = Status::fail,
        .summary =
            fmt::format("Injection gets {} of {} refused, such as {}: {}", count(TrialOutcome::refused_if_injected),
                        counted(trials.size(), "trial pod"), harmed->pod, harmed->refusal),
        .next = fmt::format("Have the policy allow the containers {} and {}, or take the label {} off the namespace.",
                            names::kPreflightContainer, names::kSidecarContainer, names::kInjectLabel)};
  }
  if (count(TrialOutcome::accepted) == 0) {
    return {.status = Status::unknown,
            .summary = "Every trial pod was refused, with or without injection. " +
                       (trials.empty() ? "" : trials.front().refusal),
            .next = "Submit a pod of your own with kubectl create --dry-run=server, in a namespace that has opted in."};
  }
  return {.status = Status::pass,
          .summary = fmt::format("{} of {} were accepted with injection; any other is refused without it too.",
                                 count(TrialOutcome::accepted), counted(trials.size(), "trial pod"))};
}

}  // namespace whichrank::cli
