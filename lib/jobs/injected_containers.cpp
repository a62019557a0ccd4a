#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "lib/base/text.h"
#include "lib/jobs/conformance.h"
#include "lib/jobs/container.h"
#include "lib/jobs/container_spec.h"
#include "lib/jobs/injection_plan.h"
#include "lib/jobs/pod_status.h"
#include "lib/jobs/preflight_settings.h"
#include "lib/model/counter_file.h"
#include "lib/model/names.h"
#include "lib/model/rank_variables.h"

namespace whichrank::jobs {
namespace {

constexpr const char* kTokenFolder = "/var/run/secrets/whichrank.dev";

// The kubelet gives a sidecar the pod's grace period, and at least 2 s. Ending takes the runtime a moment.
constexpr std::int64_t kDefaultGraceSeconds = 30;
constexpr std::int64_t kGraceMarginSeconds = 2;
constexpr std::int64_t kLeastStopSeconds = 1;

// Where a job mounts its devices, its driver and its shared memory.
constexpr std::array kDeviceFolders = {"/dev", "/sys", "/usr/local/nvidia", "/run/nvidia", "/etc/nccl.conf"};
constexpr std::array kFileSettings = {"NCCL_DEBUG_FILE", "UCX_LOG_FILE", "TORCH_FR_DUMP_TEMP_FILE",
                                      "TORCH_NCCL_DEBUG_INFO_TEMP_FILE", kPipeSetting};

constexpr std::array kRayLogs = {"/tmp/ray/session_latest/logs/worker-*.out",
                                 "/tmp/ray/session_latest/logs/worker-*.err"};

bool names_port(const Json& pod, int port) {
  const std::string number = std::to_string(port);
  for (const char* list : {"initContainers", "containers"}) {
    for (const Json& container : json_array(pod, {"spec", list})) {
      if (command_mentions(container, number)) return true;
      for (const Json& variable : json_array(container, {"env"})) {
        if (json_string(variable, {"value"}).find(number) != std::string::npos) return true;
      }
      for (const Json& entry : json_array(container, {"ports"})) {
        if (json_int(entry, {"containerPort"}) == port) return true;
      }
    }
  }
  return false;
}

// `container` brings the job's own variables, which ours follow and so override.
Json with_common_parts(const InjectionPlan& plan, Json container, const char* name, bool writes_evidence) {
  container["name"] = name;
  container["image"] = plan.settings.image;
  // The agent has pulled it.
  container["imagePullPolicy"] = must_pull_always(plan.pod, plan.limits.policed) ? "Always" : "IfNotPresent";
  if (json_string(plan.main, {"terminationMessagePolicy"}) == "FallbackToLogsOnError") {
    container["terminationMessagePolicy"] = "FallbackToLogsOnError";
  }
  container["command"].push_back(std::string("/usr/bin/") + name);
  for (const auto& [variable, field] : {std::pair{"WHICHRANK_POD_NAME", "metadata.name"},
                                        {"WHICHRANK_POD_NAMESPACE", "metadata.namespace"},
                                        {"WHICHRANK_NODE_NAME", "spec.nodeName"}}) {
    container["env"].emplace_back(named(variable))["valueFrom"]["fieldRef"]["fieldPath"] = field;
  }
  set(container, "WHICHRANK_OPERATOR", plan.settings.operator_address);
  set(container, "WHICHRANK_AGENT", plan.settings.agent_address);
  container["env"].emplace_back(named("WHICHRANK_CA"))["valueFrom"]["fieldRef"]["fieldPath"] =
      fmt::format("metadata.annotations['{}']", names::kAuthorityAnnotation);
  set(container, "WHICHRANK_TOKEN_FILE", std::string(kTokenFolder) + "/token");
  if (plan.files.on_volume)
    container["volumeMounts"].push_back(mount(kEvidenceVolume, kEvidenceFolder, !writes_evidence));
  if (plan.has_plugin)
    container["volumeMounts"].push_back(mount(kPluginVolume, counter_file::kDefaultFolder, !writes_evidence));
  container["volumeMounts"].push_back(mount(kTokenVolume, kTokenFolder, true));
  container["securityContext"]["readOnlyRootFilesystem"] = true;
  return container;
}

// Gives the sidecar the volumes that hold the job's log files, and the few variables that it reads.
void share_files(InjectionPlan& plan, Json& container) {
  std::string logs = plan.annotation(names::kLogsAnnotation);
  std::replace(logs.begin(), logs.end(), '\n', ',');
  std::vector<std::string> paths = split(logs, ',');
  if (!plan.ray_mount.is_null()) paths.insert(paths.end(), kRayLogs.begin(), kRayLogs.end());
  for (const std::string& path : paths) container["args"].push_back("--log=" + path);
  std::vector<std::string> dumps = split(plan.annotation(names::kDumpsAnnotation), ',');
  if (!plan.has_dumps && plan.uses_gpus)
    std::ranges::move(default_dump_globs(plan.pod, plan.main), std::back_inserter(dumps));
  for (const std::string& path : dumps) {
    container["args"].push_back("--dumps=" + path);
    paths.push_back(path);
  }

  const std::vector<const char*> of_rank = rank_variables();
  std::vector<std::string> variables(of_rank.begin(), of_rank.end());
  variables.emplace_back("NCCL_RAS_ADDR");
  for (const char* name : kFileSettings) {
    std::string path = json_string(variable_of(plan.main, name), {"value"});
    if (path.starts_with("file:")) path.erase(0, 5);
    if (path.empty() || path == "stdout" || path == "stderr" || path.starts_with("/dev/std")) continue;
    variables.emplace_back(name);
    paths.push_back(std::move(path));
  }

  Json& mounts = container["volumeMounts"] = Json::array();
  for (const std::string& path : paths) {
    Json shared = mount_holding(plan.main, path);
    if (shared.is_null() && is_within(path, kRayFolder)) shared = plan.ray_mount;
    if (shared.is_null() && !path.starts_with("$(") && !is_within(path, kEvidenceFolder)) {
      plan.notes += fmt::format("The sidecar cannot read {}, which is not on a volume.\n", shorten(path, 200));
    }
    if (shared.is_null() || !entry_named(mounts, "mountPath", json_string(shared, {"mountPath"})).is_null()) continue;
    shared.erase("mountPropagation");
    shared["readOnly"] = true;
    logs += json_string(shared, {"subPathExpr"});
    mounts.push_back(std::move(shared));
  }
  container["env"] = variables_needed(plan.main, variables, logs);
}

}  // namespace

bool may_pull(const Json& pod, const InjectionSettings& settings) {
  const auto is_held = [&](const std::string& secret) {
    return !entry_named(json_array(pod, {"spec", "imagePullSecrets"}), "name", secret).is_null();
  };
  return settings.pull_secrets.empty() || std::ranges::any_of(settings.pull_secrets, is_held);
}

Json preflight_container(InjectionPlan& plan, Json resources) {
  Json container = Json::object();
  for (const char* key : {"env", "envFrom", "securityContext"}) {
    if (const Json& value = json_at(plan.main, {key}); !value.is_null()) container[key] = value;
  }
  for (const Json& entry : json_array(plan.main, {"volumeMounts"})) {
    const std::string path = json_string(entry, {"mountPath"});
    const auto holds = [&](const char* folder) { return is_within(path, folder); };
    if (std::any_of(kDeviceFolders.begin(), kDeviceFolders.end(), holds)) container["volumeMounts"].push_back(entry);
  }
  container = with_common_parts(plan, std::move(container), names::kPreflightContainer, true);
  const bool needs_root = relies_on_root(plan.pod, plan.main);
  if (needs_root && !plan.limits.policed.user_id) container["securityContext"]["runAsUser"] = 0;
  container["resources"] = std::move(resources);
  // No agent has pulled the ROCm image.
  const bool has_amd_gpus = parse_quantity(json_at(container, {"resources", "limits", "amd.com/gpu"})) > 0;
  if (has_amd_gpus && !plan.settings.rocm_image.empty() && may_pull(plan.pod, plan.settings)) {
    container["image"] = plan.settings.rocm_image;
  }

  container["args"] = Json::array({"--injected", "--termination-log=/dev/termination-log"});
  if (needs_root && plan.limits.policed.user_id) {
    // Without the job's capabilities it could find faults that the job would not meet.
    container["args"].push_back("--mode=observe");
    plan.notes += "The preflight blocks nothing, because an admission policy may not let it run as root.\n";
  }
  if (!plan.files.report.empty()) container["args"].push_back("--report=" + plan.files.report);
  if (plan.has_pipes && plan.files.on_volume) container["args"].push_back(fmt::format("--pipe-folder={}", kPipeFolder));
  if (plan.has_plugin) {
    const char* flag = plan.files.on_volume ? "--plugin-folder" : "--await-plugin";
    container["args"].push_back(fmt::format("{}={}", flag, counter_file::kDefaultFolder));
  }
  // A launcher's NCCL settings are meant for its workers, not for its own node.
  if (!plan.uses_gpus || uses_hami(plan.pod) || plan.omission == Omission::devices)
    container["args"].push_back("--only=hostname");
  set(container, "WHICHRANK_CONFIG", plan.settings.preflight_config);
  std::vector<std::string> skipped = split(plan.annotation(names::kSkipAnnotation), ',');
  // The sweep takes all free memory, which a neighbour on a time-sliced GPU may want at that moment.
  for (const auto& [resource, count] : json_object(container, {"resources", "limits"}).items()) {
    if (resource.ends_with(".shared")) skipped.emplace_back("gpu-memory");
  }
  set(container, "WHICHRANK_SKIP", join(skipped, ","));
  const Settings from_spec = preflight_settings(plan.pod, json_object(container, {"resources", "limits"}));
  for (const auto& [name, value] : from_spec) set(container, name.c_str(), value);
  set(container, "WHICHRANK_DECLARED", plan.annotation(names::kEnvironmentAnnotation));
  set(container, "WHICHRANK_NETWORK_SECONDS", std::to_string(plan.settings.network_seconds));
  return container;
}

Json sidecar_container(InjectionPlan& plan, Json resources) {
  Json container = Json::object();
  Json& args = container["args"];
  args = Json::array({"--injected", "--termination-log=/dev/termination-log"});
  if (!plan.files.report.empty()) args.push_back("--preflight-report=" + plan.files.report);
  if (plan.has_dumps) args.push_back("--dumps=" + plan.files.dump_stem + "*");
  const auto grace = json_int(plan.pod, {"spec", "terminationGracePeriodSeconds"}, kDefaultGraceSeconds);
  if (grace < kDefaultGraceSeconds) {
    args.push_back(fmt::format("--stop-within={}", std::max(grace - kGraceMarginSeconds, kLeastStopSeconds)));
  }
  for (const Json& other : json_array(plan.pod, {"spec", "containers"})) {
    if (plan.runs_job(other)) args.push_back("--container=" + json_string(other, {"name"}));
  }
  // On the host's network the port may be the job's to use, and another job's RAS may answer.
  const bool host_network = json_bool(plan.pod, {"spec", "hostNetwork"});
  const bool serves =
      !host_network && plan.settings.metrics_port > 0 && !names_port(plan.pod, plan.settings.metrics_port);
  args.push_back(serves ? fmt::format("--metrics-address=:{}", plan.settings.metrics_port) : "--metrics-address=off");
  if (serves) container["ports"].emplace_back(named("whichrank"))["containerPort"] = plan.settings.metrics_port;
  if (host_network || plan.settings.ras == "never") {
    args.push_back("--ras-address=off");
  } else if (plan.settings.ras == "after-silence" && plan.settings.detect_stalls && plan.uses_gpus) {
    args.push_back("--ras=after-silence");
  }
  if (plan.has_pipes || !plan.settings.detect_stalls)
    args.push_back(fmt::format("--pipes={}", plan.has_pipes ? plan.files.pipe_stem : "off"));
  if (plan.watches_ranks()) {
    args.push_back("--watch-ranks");
    args.push_back(plan.has_plugin ? fmt::format("--counters={}", counter_file::kDefaultFolder)
                                   : "--no-plugin=" + plan.no_plugin);
  }
  if (!plan.settings.quote_logs) args.push_back("--no-quotes");
  share_files(plan, container);

  container = with_common_parts(plan, std::move(container), names::kSidecarContainer, false);
  set(container, "WHICHRANK_RULES", plan.settings.rules);
  container["restartPolicy"] = "Always";
  container["resources"] = std::move(resources);
  drop_privileges(plan.pod, plan.main, container["securityContext"]);
  conform_sidecar(plan.pod, plan.main, plan.limits.policed, container);
  return container;
}

}  // namespace whichrank::jobs
