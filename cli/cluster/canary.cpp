#include "cli/cluster/canary.h"

#include <fmt/core.h>

#include <random>
#include <thread>

#include "cli/cluster/objects.h"
#include "lib/base/text.h"
#include "lib/jobs/verdict_summary.h"
#include "lib/model/names.h"

namespace whichrank::cli {
namespace {

constexpr std::chrono::seconds kCanaryPollInterval{1};

// It passes Pod Security `restricted`, and may land where GPU pods do.
constexpr const char* kCanary = R"({"spec": {"restartPolicy": "Never",
  "tolerations": [{"key": "nvidia.com/gpu", "operator": "Exists"}, {"key": "amd.com/gpu", "operator": "Exists"}],
  "containers": [{"name": "canary", "command": ["/usr/bin/whichrank", "--version"],
    "securityContext": {"runAsNonRoot": true, "allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]},
                        "seccompProfile": {"type": "RuntimeDefault"}}}]}})";
constexpr const char* kResourcesForQuotas =
    R"({"requests": {"cpu": "10m", "memory": "32Mi"}, "limits": {"cpu": "200m", "memory": "128Mi"}})";

std::string injected_image(const Json& pod) {
  for (const Json& container : json_array(pod, {"spec", "initContainers"})) {
    const std::string name = json_string(container, {"name"});
    if (name == names::kPreflightContainer || name == names::kSidecarContainer)
      return json_string(container, {"image"});
  }
  return "";
}

void prefer_a_gpu_node(Json& pod, const Result<Json>& nodes) {
  if (!nodes) return;
  for (const Json& node : *nodes) {
    if (gpus_on(node) == 0 || !is_ready(node) || json_bool(node, {"spec", "unschedulable"})) continue;
    Json term = {{"weight", 100}};
    term["preference"]["matchFields"].push_back(
        {{"key", "metadata.name"}, {"operator", "In"}, {"values", Json::array({name_of(node)})}});
    pod["spec"]["affinity"]["nodeAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"].push_back(term);
    return;
  }
}

std::string preflight_annotation(const Json& pod) {
  return json_string(pod, {"metadata", "annotations", names::kPreflightAnnotation});
}

bool has_ended(const Json& pod) {
  const std::string phase = json_string(pod, {"status", "phase"});
  return phase == "Succeeded" || phase == "Failed";
}

bool is_settled(const Json& pod) {
  return !container_trouble(pod).empty() || (has_ended(pod) && preflight_annotation(pod) != jobs::kNoReportYet);
}

}  // namespace

Result<Json> run_canary(const Kubectl& kubectl, const Installation& seen, std::chrono::seconds patience) {
  const std::string image = seen.probe ? injected_image(*seen.probe) : "";
  if (image.empty()) return Json();
  const Kubectl tenant = kubectl.in(json_string(*seen.probe, {"metadata", "namespace"}));
  const std::string name = fmt::format("whichrank-doctor-{:08x}", std::random_device()());

  Json overrides = *parse_json(kCanary);
  Json& container = overrides["spec"]["containers"][0];
  container["image"] = image;
  prefer_a_gpu_node(overrides, seen.nodes);
  // A pod with the job label is injected even if it has no GPU.
  const auto create = [&] {
    return tenant.json({"run", name, "--image=" + image, "--restart=Never", "--overrides=" + dump_json(overrides),
                        fmt::format("--labels={}=enabled,{}={}", names::kInjectLabel, names::kJobLabel, name)});
  };
  // At first with no resources, which suits any LimitRange.
  Result<Json> pod = create();
  if (!pod && is_forbidden(pod.error())) {
    container["resources"] = *parse_json(kResourcesForQuotas);
    pod = create();
  }
  if (!pod) return pod;

  const auto deadline = std::chrono::steady_clock::now() + patience;
  while (!is_settled(*pod) && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(kCanaryPollInterval);
    if (Result<Json> latest = tenant.json({"get", "pod", name})) pod = std::move(latest);
  }
  if (const auto deleted = tenant.text({"delete", "pod", name, "--wait=false"}); !deleted) {
    return Error{fmt::format("Pod {} is still there. {}", name, deleted.error().message)};
  }
  return pod;
}

Finding judge_canary(const Result<Json>& canary, const std::string& operator_logs) {
  if (!canary) {
    return {.status = Status::unknown,
            .summary = "The canary pod could not be run. " + canary.error().message,
            .next = "Run this again with -n and a namespace in which you may create and delete pods."};
  }
  if (canary->is_null()) return {.status = Status::skip, .summary = "No canary pod was started."};
  const Json& pod = *canary;
  const std::string subject = "A canary pod in namespace " + json_string(pod, {"metadata", "namespace"});
  const std::string report = join(split(preflight_annotation(pod), '\n'), " ");

  if (const std::string trouble = container_trouble(pod); !trouble.empty()) {
    return {.status = Status::fail,
            .summary = fmt::format("{} did not run: {}", subject, trouble),
            .next =
                "Tenants' pods will fare the same. See that they can pull the image, or roll back: helm rollback "
                "whichrank --namespace whichrank"};
  }
  if (injected_image(pod).empty()) {
    return {.status = Status::fail, .summary = subject + " was not injected.", .next = operator_logs};
  }
  if (json_string(pod, {"status", "phase"}) != "Succeeded") {
    const std::string why = json_string(condition_of(pod, "PodScheduled"), {"message"});
    return {
        .status = Status::unknown,
        .summary = fmt::format("{} did not finish in time. {}", subject, json_string(pod, {"status", "message"}, why)),
        .next = "Run this again with a larger --canary-seconds."};
  }
  const auto report_says = [&](const char* words) { return report.find(words) != std::string::npos; };
  if (report == jobs::kNoReportYet || report_says("did not reach the operator")) {
    return {.status = Status::fail,
            .summary = subject + " ran, but the operator did not hear from it, as when a network policy is in the way.",
            .next = operator_logs};
  }
  if (report_says("own set-up is wrong") || report_says("preflight itself failed")) {
    return {.status = Status::fail,
            .summary = fmt::format("{} ran unchecked. {}", subject, shorten(report, 400)),
            .next = "helm get values whichrank --namespace whichrank"};
  }
  return {.status = Status::pass,
          .summary = fmt::format("{} was checked, ran on node {} and was heard by the operator.", subject,
                                 json_string(pod, {"spec", "nodeName"}))};
}

}  // namespace whichrank::cli
