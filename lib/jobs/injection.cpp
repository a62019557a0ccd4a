#include "lib/jobs/injection.h"

#include <fmt/core.h>

#include <algorithm>

#include "lib/base/text.h"
#include "lib/jobs/container.h"
#include "lib/jobs/evidence.h"
#include "lib/jobs/job.h"
#include "lib/jobs/resources.h"
#include "lib/jobs/settings.h"
#include "lib/jobs/verdict_summary.h"
#include "lib/model/names.h"

namespace whichrank::jobs {
namespace {

constexpr const char* kEvidenceVolume = "whichrank-evidence";
constexpr const char* kTokenVolume = "whichrank-token";
constexpr const char* kTokenFolder = "/var/run/secrets/whichrank.dev";

// Where a job mounts its devices, its driver and its shared memory.
constexpr std::array kDeviceFolders = {"/dev", "/sys", "/usr/local/nvidia", "/run/nvidia", "/etc/nccl.conf"};
constexpr std::array kFileSettings = {"NCCL_DEBUG_FILE", "UCX_LOG_FILE", "TORCH_FR_DUMP_TEMP_FILE",
                                      "TORCH_NCCL_DEBUG_INFO_TEMP_FILE", kPipeSetting};

// The kubelet would expand $(NAME) in it.
std::string literal(const std::string& text) {
  std::string escaped;
  for (const char c : text) escaped.append(c == '$' ? 2 : 1, c);
  return escaped;
}

Json named(const std::string& name) {
  Json object = Json::object();
  object["name"] = name;
  return object;
}

void set(Json& container, const char* name, const std::string& value) {
  if (!value.empty()) container["env"].emplace_back(named(name))["value"] = literal(value);
}

Json mount(const char* volume, const char* path, bool read_only) {
  Json entry = named(volume);
  entry["mountPath"] = path;
  entry["readOnly"] = read_only;
  return entry;
}

bool has_entry(const Json& list, std::string_view key, std::string_view value) {
  return std::any_of(list.begin(), list.end(), [&](const Json& entry) { return json_string(entry, {key}) == value; });
}

// A name or a path of ours that is taken would make the pod invalid. It is also how a second call does nothing.
bool has_our_parts(const Json& pod) {
  for (const char* list : {"initContainers", "containers", "volumes"}) {
    for (const Json& entry : json_array(pod, {"spec", list})) {
      const std::string name = json_string(entry, {"name"});
      if (name == names::kPreflightContainer || name == names::kSidecarContainer || name == kEvidenceVolume ||
          name == kTokenVolume || has_entry(json_array(entry, {"volumeMounts"}), "mountPath", kEvidenceFolder)) {
        return true;
      }
    }
  }
  return false;
}

class Injection {
 public:
  Injection(const Json& pod, const Json& main, const InjectionSettings& settings, const Json& limit_ranges)
      : pod_(pod), main_(main), uses_gpus_(gpus_of(main) > 0), settings_(settings), limit_ranges_(limit_ranges) {}

  Json patch() && {
    add_evidence();
    // Last, so that the user's own init containers have set up the network and the devices.
    Json containers = Json::array();
    containers.push_back(preflight());
    containers.push_back(sidecar());
    append("/spec/initContainers", json_at(pod_, {"spec", "initContainers"}), std::move(containers));

    // No sizeLimit, which would evict the pod.
    static const Json volumes = Json::array(
        {{{"name", kEvidenceVolume}, {"emptyDir", Json::object()}},
         {{"name", kTokenVolume},
          {"projected",
           {{"sources",
             Json::array({{{"serviceAccountToken", {{"audience", names::kTokenAudience}, {"path", "token"}}}}})}}}}});
    append("/spec/volumes", json_at(pod_, {"spec", "volumes"}), volumes);

    Json labels = json_object(pod_, {"metadata", "labels"});
    labels[names::kInjectedLabel] = "true";
    add("/metadata/labels", std::move(labels));
    Json annotations = json_object(pod_, {"metadata", "annotations"});
    annotations[names::kPreflightAnnotation] = kNoReportYet;
    if (!notes_.empty()) annotations[names::kNoteAnnotation] = annotation_text(notes_);
    add("/metadata/annotations", std::move(annotations));
    return std::move(patch_);
  }

 private:
  std::string annotation(const char* key) const { return json_string(pod_, {"metadata", "annotations", key}); }
  bool runs_job(const Json& container) const { return &container == &main_ || gpus_of(container) > 0; }

  void add(const std::string& path, Json value) {
    Json& operation = patch_.emplace_back(Json::object());
    operation["op"] = "add";
    operation["path"] = path;
    operation["value"] = std::move(value);
  }

  void append(const std::string& path, const Json& existing, Json entries) {
    if (entries.empty()) return;
    if (!existing.is_array()) return add(path, std::move(entries));
    for (Json& entry : entries) add(path + "/-", std::move(entry));
  }

  void add_evidence() {
    const Json& containers = json_array(pod_, {"spec", "containers"});
    bool held_back = false;
    for (std::size_t i = 0; i < containers.size() && settings_.add_evidence; ++i) {
      if (!runs_job(containers[i])) continue;
      EvidenceSettings evidence = evidence_settings(pod_, containers[i], settings_.detect_stalls && uses_gpus_);
      held_back |= evidence.held_back;
      const std::string path = fmt::format("/spec/containers/{}/", i);
      append(path + "env", json_at(containers[i], {"env"}), std::move(evidence.variables));
      Json mounts = Json::array();
      if (evidence.dumps_to_folder) mounts.push_back(mount(kEvidenceVolume, kEvidenceFolder, false));
      if (evidence.pipes_in_folder) {
        // PyTorch dies if the folder is missing. As a subPath, the kubelet makes it if the preflight could not.
        mounts.emplace_back(mount(kEvidenceVolume, kPipeFolder, false))["subPath"] = kPipeFolderName;
        has_pipes_ = true;
      }
      append(path + "volumeMounts", json_at(containers[i], {"volumeMounts"}), std::move(mounts));
    }
    if (held_back) {
      notes_ += fmt::format(
          "NCCL_DEBUG and the flight recorder were left alone, because envFrom may set them. If it does not, "
          "annotate the pod {}: enabled\n",
          names::kEvidenceAnnotation);
    }
  }

  // `container` brings the job's own variables, which ours follow and so override.
  Json with_common_parts(Json container, const char* name, bool writes_evidence) const {
    container["name"] = name;
    container["image"] = settings_.image;
    container["imagePullPolicy"] = "IfNotPresent";  // the agent has pulled it, perhaps with a secret that tenants lack
    container["command"].push_back(std::string("/usr/bin/") + name);
    for (const auto& [variable, field] : {std::pair{"WHICHRANK_POD_NAME", "metadata.name"},
                                          {"WHICHRANK_POD_NAMESPACE", "metadata.namespace"},
                                          {"WHICHRANK_NODE_NAME", "spec.nodeName"}}) {
      container["env"].emplace_back(named(variable))["valueFrom"]["fieldRef"]["fieldPath"] = field;
    }
    set(container, "WHICHRANK_OPERATOR", settings_.operator_address);
    set(container, "WHICHRANK_AGENT", settings_.agent_address);
    set(container, "WHICHRANK_CA", settings_.ca_pem);
    set(container, "WHICHRANK_TOKEN_FILE", std::string(kTokenFolder) + "/token");
    container["volumeMounts"].push_back(mount(kEvidenceVolume, kEvidenceFolder, !writes_evidence));
    container["volumeMounts"].push_back(mount(kTokenVolume, kTokenFolder, true));
    container["securityContext"]["readOnlyRootFilesystem"] = true;
    return container;
  }

  Json preflight() const {
    Json container = Json::object();
    for (const char* key : {"env", "envFrom", "securityContext"}) {
      if (const Json& value = json_at(main_, {key}); !value.is_null()) container[key] = value;
    }
    for (const Json& entry : json_array(main_, {"volumeMounts"})) {
      const std::string path = json_string(entry, {"mountPath"});
      const auto holds = [&](const char* folder) { return is_within(path, folder); };
      if (std::any_of(kDeviceFolders.begin(), kDeviceFolders.end(), holds)) container["volumeMounts"].push_back(entry);
    }
    container = with_common_parts(std::move(container), names::kPreflightContainer, true);
    if (main_relies_on_root()) container["securityContext"]["runAsUser"] = 0;
    container["resources"] = preflight_resources(pod_, main_, limit_ranges_);
    if (!settings_.rocm_image.empty() && !json_at(container, {"resources", "limits", "amd.com/gpu"}).is_null()) {
      container["image"] = settings_.rocm_image;
    }

    container["args"] = {"--injected", "--termination-log=/dev/termination-log",
                         fmt::format("--report={}/preflight.json", kEvidenceFolder)};
    if (has_pipes_) container["args"].push_back(fmt::format("--pipe-folder={}", kPipeFolder));
    // A launcher's NCCL settings are meant for its workers, not for its own node.
    if (!uses_gpus_) container["args"].push_back("--only=hostname");
    set(container, "WHICHRANK_CONFIG", settings_.preflight_config);
    std::vector<std::string> skipped = split(annotation(names::kSkipAnnotation), ',');
    // The sweep takes all free memory, which a neighbour on a time-sliced GPU may want at that moment.
    for (const auto& [resource, count] : json_object(container, {"resources", "limits"}).items()) {
      if (resource.ends_with(".shared")) skipped.emplace_back("gpu-memory");
    }
    set(container, "WHICHRANK_SKIP", join(skipped, ","));
    set(container, "WHICHRANK_DECLARED", annotation(names::kEnvironmentAnnotation));
    set(container, "WHICHRANK_NETWORK_SECONDS", std::to_string(settings_.network_seconds));
    return container;
  }

  // The image's user is not in the spec. Added capabilities work only for root, so a job that has them is root.
  bool main_relies_on_root() const {
    const Json& own = json_at(main_, {"securityContext"});
    for (const Json* context : {&own, &json_at(pod_, {"spec", "securityContext"})}) {
      if (!json_at(*context, {"runAsUser"}).is_null() || json_bool(*context, {"runAsNonRoot"})) return false;
    }
    return json_bool(own, {"privileged"}) || !json_array(own, {"capabilities", "add"}).empty();
  }

  Json sidecar() {
    Json container = Json::object();
    Json& args = container["args"];
    args = {"--injected", "--termination-log=/dev/termination-log",
            fmt::format("--preflight-report={}/preflight.json", kEvidenceFolder),
            fmt::format("--dumps={}/trace_*", kEvidenceFolder)};
    for (const Json& other : json_array(pod_, {"spec", "containers"})) {
      if (runs_job(other)) args.push_back("--container=" + json_string(other, {"name"}));
    }
    // On the host's network the port may be the job's to use, and another job's RAS may answer.
    const bool host_network = json_bool(pod_, {"spec", "hostNetwork"});
    const bool serves = !host_network && settings_.metrics_port > 0;
    args.push_back(serves ? fmt::format("--metrics-address=:{}", settings_.metrics_port) : "--metrics-address=off");
    if (serves) container["ports"].emplace_back(named("whichrank"))["containerPort"] = settings_.metrics_port;
    if (host_network || settings_.ras == "never") {
      args.push_back("--ras-address=off");
    } else if (settings_.ras == "after-silence" && settings_.detect_stalls && uses_gpus_) {
      args.push_back("--ras=after-silence");
    }
    if (has_pipes_ || !settings_.detect_stalls)
      args.push_back(fmt::format("--pipes={}", has_pipes_ ? kPipeStem : "off"));
    if (!settings_.quote_logs) args.push_back("--no-quotes");
    share_files(container);

    container = with_common_parts(std::move(container), names::kSidecarContainer, false);
    set(container, "WHICHRANK_RULES", settings_.rules);
    container["restartPolicy"] = "Always";
    container["resources"] = sidecar_resources(pod_, main_, settings_.sidecar_resources, limit_ranges_);
    drop_privileges(container["securityContext"]);
    return container;
  }

  // Gives the sidecar the volumes that hold the job's log files, and the few variables that it reads.
  void share_files(Json& container) {
    std::string logs = annotation(names::kLogsAnnotation);
    std::replace(logs.begin(), logs.end(), '\n', ',');
    std::vector<std::string> paths = split(logs, ',');
    for (const std::string& path : paths) container["args"].push_back("--log=" + path);

    std::vector<std::string> variables(kRankSettings.begin(), kRankSettings.end());
    variables.emplace_back("NCCL_RAS_ADDR");
    for (const char* name : kFileSettings) {
      std::string path = json_string(variable_of(main_, name), {"value"});
      if (path.starts_with("file:")) path.erase(0, 5);
      if (path.empty() || path == "stdout" || path == "stderr" || path.starts_with("/dev/std")) continue;
      variables.emplace_back(name);
      paths.push_back(std::move(path));
    }

    Json& mounts = container["volumeMounts"] = Json::array();
    for (const std::string& path : paths) {
      Json shared = mount_holding(main_, path);
      if (shared.is_null() && !path.starts_with("$(") && !is_within(path, kEvidenceFolder)) {
        notes_ += fmt::format("The sidecar cannot read {}, which is not on a volume.\n", shorten(path, 200));
      }
      if (shared.is_null() || has_entry(mounts, "mountPath", json_string(shared, {"mountPath"}))) continue;
      shared.erase("mountPropagation");
      shared["readOnly"] = true;
      logs += json_string(shared, {"subPathExpr"});
      mounts.push_back(std::move(shared));
    }
    container["env"] = variables_needed(main_, variables, logs);
  }

  // The job's own user, so that its files can be read, unless that is root.
  void drop_privileges(Json& context) const {
    context["runAsNonRoot"] = true;
    context["allowPrivilegeEscalation"] = false;
    context["capabilities"]["drop"].push_back("ALL");
    context["seccompProfile"]["type"] = "RuntimeDefault";
    for (const char* key : {"runAsUser", "runAsGroup"}) {
      const auto id = json_int(main_, {"securityContext", key}, json_int(pod_, {"spec", "securityContext", key}, -1));
      if (id >= 0) context[key] = id == 0 ? names::kImageUser : id;
    }
  }

  const Json& pod_;
  const Json& main_;
  const bool uses_gpus_;
  const InjectionSettings& settings_;
  const Json& limit_ranges_;
  Json patch_ = Json::array();
  std::string notes_;
  bool has_pipes_ = false;
};

}  // namespace

Json injection_patch(const Json& pod, const InjectionSettings& settings, const Json& limit_ranges) {
  const Json& containers = json_array(pod, {"spec", "containers"});
  if (containers.empty() || json_string(pod, {"metadata", "labels", names::kInjectLabel}) == "disabled" ||
      json_string(pod, {"spec", "os", "name"}) == "windows" || has_our_parts(pod)) {
    return Json::array();
  }
  const Json& main = *std::max_element(containers.begin(), containers.end(),
                                       [](const Json& a, const Json& b) { return gpus_of(a) < gpus_of(b); });
  if (gpus_of(main) == 0 && !job_ref_of(pod).launches) return Json::array();
  return Injection(pod, main, settings, limit_ranges).patch();
}

}  // namespace whichrank::jobs
