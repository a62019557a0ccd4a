#include "lib/jobs/injection.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "lib/base/text.h"
#include "lib/jobs/conformance.h"
#include "lib/jobs/container.h"
#include "lib/jobs/container_spec.h"
#include "lib/jobs/job.h"
#include "lib/jobs/partial_injection.h"
#include "lib/jobs/preflight_settings.h"
#include "lib/jobs/resources.h"
#include "lib/jobs/verdict_summary.h"
#include "lib/model/counter_file.h"
#include "lib/model/names.h"
#include "lib/model/rank_variables.h"

namespace whichrank::jobs {
namespace {

constexpr const char* kEvidenceVolume = "whichrank-evidence";
constexpr const char* kTokenVolume = "whichrank-token";
constexpr const char* kTokenFolder = "/var/run/secrets/whichrank.dev";
constexpr const char* kEvictableVolumes = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes";

// The kubelet gives a sidecar the pod's grace period, and at least 2 s. Ending takes the runtime a moment.
constexpr std::int64_t kDefaultGraceSeconds = 30;
constexpr std::int64_t kGraceMarginSeconds = 2;
constexpr std::int64_t kLeastStopSeconds = 1;

// Where a job mounts its devices, its driver and its shared memory.
constexpr std::array kDeviceFolders = {"/dev", "/sys", "/usr/local/nvidia", "/run/nvidia", "/etc/nccl.conf"};
constexpr std::array kFileSettings = {"NCCL_DEBUG_FILE", "UCX_LOG_FILE", "TORCH_FR_DUMP_TEMP_FILE",
                                      "TORCH_NCCL_DEBUG_INFO_TEMP_FILE", kPipeSetting};

// For where a policy demands a sizeLimit. The plugin's volume is a tmpfs, which cannot outgrow it. The other would get
// the pod evicted if it did, so it has room for 64 dumps of the largest size that the sidecar reads.
constexpr const char* kPluginVolumeSize = "128Mi";
constexpr const char* kEvidenceVolumeSize = "1Gi";

constexpr const char* kRayFolder = "/tmp/ray";
constexpr std::array kRayLogs = {"/tmp/ray/session_latest/logs/worker-*.out",
                                 "/tmp/ray/session_latest/logs/worker-*.err"};

bool has_entry(const Json& list, std::string_view key, std::string_view value) {
  return std::any_of(list.begin(), list.end(), [&](const Json& entry) { return json_string(entry, {key}) == value; });
}

// A name or a path of ours that is taken would make the pod invalid. It is also how a second call does nothing.
bool has_our_parts(const Json& pod) {
  for (const char* list : {"initContainers", "containers", "volumes"}) {
    for (const Json& entry : json_array(pod, {"spec", list})) {
      const std::string name = json_string(entry, {"name"});
      if (name == names::kPreflightContainer || name == names::kSidecarContainer || name == kEvidenceVolume ||
          name == kTokenVolume || name == kPluginVolume ||
          has_entry(json_array(entry, {"volumeMounts"}), "mountPath", kEvidenceFolder)) {
        return true;
      }
    }
  }
  return false;
}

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

bool may_pull(const Json& pod, const InjectionSettings& settings) {
  const auto is_held = [&](const std::string& secret) {
    return has_entry(json_array(pod, {"spec", "imagePullSecrets"}), "name", secret);
  };
  return settings.pull_secrets.empty() || std::ranges::any_of(settings.pull_secrets, is_held);
}

class Injection {
 public:
  Injection(const Json& pod, const Json& main, const InjectionSettings& settings, const NamespaceLimits& limits,
            Omission omission, const std::string& refusal)
      : pod_(pod),
        main_(main),
        uses_gpus_(gpus_of(main) > 0),
        settings_(settings),
        limits_(limits),
        omission_(omission),
        why_omitted_(fmt::format("{} ({})", kRefusedIfInjected, refusal)) {}

  Json patch() && {
    // An earlier call for this pod may have left these.
    labels_.erase(names::kLeftOutLabel);
    annotations_.erase(names::kNoteAnnotation);
    if (const Result<> added = add_containers(); !added) {
      labels_[names::kLeftOutLabel] = "both";
      notes_ += fmt::format("Nothing was injected, because {}.\n", added.error().message);
    }
    if (!notes_.empty()) annotations_[names::kNoteAnnotation] = annotation_text(notes_);
    add("/metadata/labels", std::move(labels_));
    add("/metadata/annotations", std::move(annotations_));
    return std::move(patch_);
  }

 private:
  std::string annotation(const char* key) const { return json_string(pod_, {"metadata", "annotations", key}); }
  bool runs_job(const Json& container) const { return &container == &main_ || gpus_of(container) > 0; }
  bool watches_ranks() const { return settings_.detect_stalls && uses_gpus_; }

  Result<> add_containers() {
    if (omission_ == Omission::both) return Error{why_omitted_};
    const bool needs_credentials = settings_.kubelets_check_pull_secrets || must_pull_always(pod_, limits_.policed);
    if (needs_credentials && !may_pull(pod_, settings_)) {
      return Error{fmt::format("the pod could not pull whichrank's image without the imagePullSecret {}",
                               join(settings_.pull_secrets, " or "))};
    }
    Result<Json> for_preflight = preflight_resources(pod_, main_, limits_);
    if (for_preflight && omission_ == Omission::devices) {
      for_preflight->erase("claims");
      for_preflight = without_devices(*std::move(for_preflight), main_, limits_);
    }
    if (!for_preflight) return for_preflight.error();
    Result<Json> for_sidecar = sidecar_resources(pod_, main_, settings_.sidecar, limits_);
    if (omission_ == Omission::sidecar) for_sidecar = Error{why_omitted_};
    if (omission_ == Omission::devices) {
      if (!for_sidecar) return Error{why_omitted_};
      labels_[names::kLeftOutLabel] = "devices";
      notes_ += fmt::format("The preflight checks no device, because {}.\n", why_omitted_);
    }
    if (for_sidecar && omission_ == Omission::volumes) {
      labels_[names::kLeftOutLabel] = "volumes";
      notes_ += fmt::format("No emptyDir was added, and so no NCCL plugin, because {}.\n", why_omitted_);
    } else if (for_sidecar) {
      files_ = shared_files(pod_, main_, settings_.always_add_volume);
    } else {
      labels_[names::kLeftOutLabel] = "sidecar";
      notes_ += fmt::format("The sidecar was left out, because {}. The pod is checked, but its output is not read.\n",
                            for_sidecar.error().message);
    }
    if (uses_hami(pod_)) notes_ += "The preflight checks no GPU, because HAMi cannot lend it the job's.\n";
    note_unchecked_gpus();
    note_unknown_workload();
    if (wants_evidence_settings(pod_, settings_.evidence)) add_evidence();
    if (for_sidecar) share_ray_logs();
    if (for_sidecar && watches_ranks()) add_plugin();
    add_to_containers();

    // Last, so that the user's own init containers have set up the network and the devices.
    Json containers = Json::array();
    containers.push_back(preflight(*std::move(for_preflight)));
    if (for_sidecar) containers.push_back(sidecar(*std::move(for_sidecar)));
    append("/spec/initContainers", json_at(pod_, {"spec", "initContainers"}), std::move(containers));
    add_volumes();

    labels_[names::kInjectedLabel] = "true";
    annotations_[names::kPreflightAnnotation] = kNoReportYet;
    // `kubectl describe` cuts one long line short, but would print all of a variable for each container.
    std::string authority = settings_.ca_pem;
    std::ranges::replace(authority, '\n', ';');
    annotations_[names::kAuthorityAnnotation] = std::move(authority);
    return {};
  }

  void note_unchecked_gpus() {
    for (const Json& container : json_array(pod_, {"spec", "containers"})) {
      if (&container == &main_ || !has_gpu_limit(container)) continue;
      notes_ +=
          fmt::format("The preflight checks only as many GPUs as container {} has.\n", json_string(main_, {"name"}));
      return;
    }
  }

  void note_unknown_workload() {
    const char* key = names::kWorkloadAnnotation;
    const std::string value = json_string(pod_, {"metadata", "labels", key}, annotation(key));
    if (value.empty() || parse_workload_kind(value)) return;
    notes_ += fmt::format("{} is ignored, because '{}' is not gang, independent, service or distributed-service.\n",
                          key, shorten(printable(value), 64));
  }

  void add_volumes() {
    static const Json token = {{"serviceAccountToken", {{"audience", names::kTokenAudience}, {"path", "token"}}}};
    Json volumes = Json::array();
    if (files_.on_volume) {
      const bool is_limited = must_limit_volumes(pod_, limits_.policed);
      volumes.emplace_back(named(kEvidenceVolume))["emptyDir"] = Json::object();
      if (is_limited) volumes.back()["emptyDir"]["sizeLimit"] = kEvidenceVolumeSize;
      std::vector<std::string> evictable = split(annotation(kEvictableVolumes), ',');
      evictable.emplace_back(kEvidenceVolume);
      if (has_plugin_) {
        // In memory, so that counting a call never waits for a disk.
        volumes.emplace_back(named(kPluginVolume))["emptyDir"]["medium"] = "Memory";
        if (is_limited) volumes.back()["emptyDir"]["sizeLimit"] = kPluginVolumeSize;
        evictable.emplace_back(kPluginVolume);
      }
      annotations_[kEvictableVolumes] = join(evictable, ",");
    }
    volumes.emplace_back(named(kTokenVolume))["projected"]["sources"].push_back(token);
    append("/spec/volumes", json_at(pod_, {"spec", "volumes"}), std::move(volumes));
  }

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
    const bool wants_pipes = settings_.detect_stalls && uses_gpus_ && !may_run_several_engines(pod_, main_);
    bool held_back = false;
    for (std::size_t i = 0; i < containers.size(); ++i) {
      if (!runs_job(containers[i])) continue;
      // In /dev/shm one container's user could not replace another's pipe, and PyTorch would die of that.
      const bool with_pipes = wants_pipes && (files_.on_volume || &containers[i] == &main_);
      EvidenceSettings evidence = evidence_settings(pod_, containers[i], files_, with_pipes);
      held_back |= evidence.held_back;
      has_dumps_ |= evidence.sets_dumps;
      has_pipes_ |= evidence.sets_pipes;
      additions_[&containers[i]].variables = std::move(evidence.variables);
      Json& mounts = additions_[&containers[i]].mounts;
      if (files_.on_volume && evidence.sets_dumps) mounts.push_back(mount(kEvidenceVolume, kEvidenceFolder, false));
      if (files_.on_volume && evidence.sets_pipes) {
        // PyTorch dies if the folder is missing. As a subPath, the kubelet makes it if the preflight could not.
        mounts.emplace_back(mount(kEvidenceVolume, kPipeFolder, false))["subPath"] = kPipeFolderName;
      }
    }
    if (held_back) {
      notes_ += fmt::format(
          "NCCL_DEBUG and the flight recorder were left alone, because envFrom may set them. If it does not, "
          "annotate the pod {}: enabled\n",
          names::kEvidenceAnnotation);
    }
    const bool could_sample = wants_pipes && !labels_.contains(names::kLeftOutLabel);
    if (could_sample && files_.pipe_stem.empty()) {
      notes_ += fmt::format("A stall cannot be sampled without an emptyDir. To add one, annotate the pod {}: enabled\n",
                            names::kEvidenceAnnotation);
    }
  }

  void add_plugin() {
    const PluginMode mode = plugin_mode(pod_, settings_.nccl_plugin);
    no_plugin_ = obstacle_to_plugin(main_, mode, files_.on_volume);
    has_plugin_ = no_plugin_.empty();
    for (const Json& container : json_array(pod_, {"spec", "containers"})) {
      if (!has_plugin_ || !runs_job(container) || !obstacle_to_plugin(container, mode, true).empty()) continue;
      Additions& added = additions_[&container];
      for (Json& entry : plugin_mounts(container)) added.mounts.push_back(std::move(entry));
      if (mode == PluginMode::kernels)
        added.variables.emplace_back(named(counter_file::kKernelEventsVariable))["value"] = "1";
    }
  }

  // Ray's workers print to files, and not to their container's output.
  void share_ray_logs() {
    if (json_string(pod_, {"metadata", "labels", "ray.io/node-type"}).empty()) return;
    const Json& own = mount_holding(main_, kRayFolder);
    if (own.is_null() && (!files_.on_volume || settings_.evidence == EvidencePolicy::no_pod)) return;
    // Ray also spills objects there, which would outgrow any sizeLimit of ours.
    if (own.is_null() && must_limit_volumes(pod_, limits_.policed)) {
      notes_ += fmt::format("Ray's logs are not read. Mount a volume at {} to have them read.\n", kRayFolder);
      return;
    }
    ray_mount_ = own;
    if (!own.is_null()) return;
    ray_mount_ = mount(kEvidenceVolume, kRayFolder, false);
    ray_mount_["subPath"] = "ray";
    additions_[&main_].mounts.push_back(ray_mount_);
  }

  void add_to_containers() {
    for (auto& [container, added] : additions_) {
      const std::string path =
          fmt::format("/spec/containers/{}/", container - &json_array(pod_, {"spec", "containers"}).front());
      append(path + "env", json_at(*container, {"env"}), std::move(added.variables));
      append(path + "volumeMounts", json_at(*container, {"volumeMounts"}), std::move(added.mounts));
    }
  }

  // `container` brings the job's own variables, which ours follow and so override.
  Json with_common_parts(Json container, const char* name, bool writes_evidence) const {
    container["name"] = name;
    container["image"] = settings_.image;
    // The agent has pulled it.
    container["imagePullPolicy"] = must_pull_always(pod_, limits_.policed) ? "Always" : "IfNotPresent";
    if (json_string(main_, {"terminationMessagePolicy"}) == "FallbackToLogsOnError") {
      container["terminationMessagePolicy"] = "FallbackToLogsOnError";
    }
    container["command"].push_back(std::string("/usr/bin/") + name);
    for (const auto& [variable, field] : {std::pair{"WHICHRANK_POD_NAME", "metadata.name"},
                                          {"WHICHRANK_POD_NAMESPACE", "metadata.namespace"},
                                          {"WHICHRANK_NODE_NAME", "spec.nodeName"}}) {
      container["env"].emplace_back(named(variable))["valueFrom"]["fieldRef"]["fieldPath"] = field;
    }
    set(container, "WHICHRANK_OPERATOR", settings_.operator_address);
    set(container, "WHICHRANK_AGENT", settings_.agent_address);
    container["env"].emplace_back(named("WHICHRANK_CA"))["valueFrom"]["fieldRef"]["fieldPath"] =
        fmt::format("metadata.annotations['{}']", names::kAuthorityAnnotation);
    set(container, "WHICHRANK_TOKEN_FILE", std::string(kTokenFolder) + "/token");
    if (files_.on_volume)
      container["volumeMounts"].push_back(mount(kEvidenceVolume, kEvidenceFolder, !writes_evidence));
    if (has_plugin_)
      container["volumeMounts"].push_back(mount(kPluginVolume, counter_file::kDefaultFolder, !writes_evidence));
    container["volumeMounts"].push_back(mount(kTokenVolume, kTokenFolder, true));
    container["securityContext"]["readOnlyRootFilesystem"] = true;
    return container;
  }

  Json preflight(Json resources) {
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
    const bool needs_root = relies_on_root(pod_, main_);
    if (needs_root && !limits_.policed.user_id) container["securityContext"]["runAsUser"] = 0;
    container["resources"] = std::move(resources);
    // No agent has pulled the ROCm image.
    const bool has_amd_gpus = parse_quantity(json_at(container, {"resources", "limits", "amd.com/gpu"})) > 0;
    if (has_amd_gpus && !settings_.rocm_image.empty() && may_pull(pod_, settings_)) {
      container["image"] = settings_.rocm_image;
    }

    container["args"] = Json::array({"--injected", "--termination-log=/dev/termination-log"});
    if (needs_root && limits_.policed.user_id) {
      // Without the job's capabilities it could find faults that the job would not meet.
      container["args"].push_back("--mode=observe");
      notes_ += "The preflight blocks nothing, because an admission policy may not let it run as root.\n";
    }
    if (!files_.report.empty()) container["args"].push_back("--report=" + files_.report);
    if (has_pipes_ && files_.on_volume) container["args"].push_back(fmt::format("--pipe-folder={}", kPipeFolder));
    if (has_plugin_) container["args"].push_back(fmt::format("--plugin-folder={}", counter_file::kDefaultFolder));
    // A launcher's NCCL settings are meant for its workers, not for its own node.
    if (!uses_gpus_ || uses_hami(pod_) || omission_ == Omission::devices)
      container["args"].push_back("--only=hostname");
    set(container, "WHICHRANK_CONFIG", settings_.preflight_config);
    std::vector<std::string> skipped = split(annotation(names::kSkipAnnotation), ',');
    // The sweep takes all free memory, which a neighbour on a time-sliced GPU may want at that moment.
    for (const auto& [resource, count] : json_object(container, {"resources", "limits"}).items()) {
      if (resource.ends_with(".shared")) skipped.emplace_back("gpu-memory");
    }
    set(container, "WHICHRANK_SKIP", join(skipped, ","));
    const Settings from_spec = preflight_settings(pod_, json_object(container, {"resources", "limits"}));
    for (const auto& [name, value] : from_spec) set(container, name.c_str(), value);
    set(container, "WHICHRANK_DECLARED", annotation(names::kEnvironmentAnnotation));
    set(container, "WHICHRANK_NETWORK_SECONDS", std::to_string(settings_.network_seconds));
    return container;
  }

  Json sidecar(Json resources) {
    Json container = Json::object();
    Json& args = container["args"];
    args = Json::array({"--injected", "--termination-log=/dev/termination-log"});
    if (!files_.report.empty()) args.push_back("--preflight-report=" + files_.report);
    if (has_dumps_) args.push_back("--dumps=" + files_.dump_stem + "*");
    const auto grace = json_int(pod_, {"spec", "terminationGracePeriodSeconds"}, kDefaultGraceSeconds);
    if (grace < kDefaultGraceSeconds) {
      args.push_back(fmt::format("--stop-within={}", std::max(grace - kGraceMarginSeconds, kLeastStopSeconds)));
    }
    for (const Json& other : json_array(pod_, {"spec", "containers"})) {
      if (runs_job(other)) args.push_back("--container=" + json_string(other, {"name"}));
    }
    // On the host's network the port may be the job's to use, and another job's RAS may answer.
    const bool host_network = json_bool(pod_, {"spec", "hostNetwork"});
    const bool serves = !host_network && settings_.metrics_port > 0 && !names_port(pod_, settings_.metrics_port);
    args.push_back(serves ? fmt::format("--metrics-address=:{}", settings_.metrics_port) : "--metrics-address=off");
    if (serves) container["ports"].emplace_back(named("whichrank"))["containerPort"] = settings_.metrics_port;
    if (host_network || settings_.ras == "never") {
      args.push_back("--ras-address=off");
    } else if (settings_.ras == "after-silence" && settings_.detect_stalls && uses_gpus_) {
      args.push_back("--ras=after-silence");
    }
    if (has_pipes_ || !settings_.detect_stalls)
      args.push_back(fmt::format("--pipes={}", has_pipes_ ? files_.pipe_stem : "off"));
    if (watches_ranks()) {
      args.push_back("--watch-ranks");
      args.push_back(has_plugin_ ? fmt::format("--counters={}", counter_file::kDefaultFolder)
                                 : "--no-plugin=" + no_plugin_);
    }
    if (!settings_.quote_logs) args.push_back("--no-quotes");
    share_files(container);

    container = with_common_parts(std::move(container), names::kSidecarContainer, false);
    set(container, "WHICHRANK_RULES", settings_.rules);
    container["restartPolicy"] = "Always";
    container["resources"] = std::move(resources);
    drop_privileges(pod_, main_, container["securityContext"]);
    conform_sidecar(pod_, main_, limits_.policed, container);
    return container;
  }

  // Gives the sidecar the volumes that hold the job's log files, and the few variables that it reads.
  void share_files(Json& container) {
    std::string logs = annotation(names::kLogsAnnotation);
    std::replace(logs.begin(), logs.end(), '\n', ',');
    std::vector<std::string> paths = split(logs, ',');
    if (!ray_mount_.is_null()) paths.insert(paths.end(), kRayLogs.begin(), kRayLogs.end());
    for (const std::string& path : paths) container["args"].push_back("--log=" + path);
    std::vector<std::string> dumps = split(annotation(names::kDumpsAnnotation), ',');
    if (!has_dumps_ && uses_gpus_) std::ranges::move(default_dump_globs(pod_, main_), std::back_inserter(dumps));
    for (const std::string& path : dumps) {
      container["args"].push_back("--dumps=" + path);
      paths.push_back(path);
    }

    const std::vector<const char*> of_rank = rank_variables();
    std::vector<std::string> variables(of_rank.begin(), of_rank.end());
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
      if (shared.is_null() && is_within(path, kRayFolder)) shared = ray_mount_;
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

  struct Additions {
    Json variables = Json::array();
    Json mounts = Json::array();
  };

  const Json& pod_;
  const Json& main_;
  const bool uses_gpus_;
  const InjectionSettings& settings_;
  const NamespaceLimits& limits_;
  const Omission omission_;
  const std::string why_omitted_;
  SharedFiles files_;
  Json labels_ = json_object(pod_, {"metadata", "labels"});
  Json annotations_ = json_object(pod_, {"metadata", "annotations"});
  Json patch_ = Json::array();
  std::string notes_;
  std::map<const Json*, Additions> additions_;  // by the job's container
  Json ray_mount_;
  std::string no_plugin_;
  bool has_dumps_ = false;
  bool has_pipes_ = false;
  bool has_plugin_ = false;
};

}  // namespace

Json injection_patch(const Json& pod, const InjectionSettings& settings, const NamespaceLimits& limits) {
  return partial_injection_patch(pod, settings, limits, Omission::none, "");
}

Json partial_injection_patch(const Json& pod, const InjectionSettings& settings, const NamespaceLimits& limits,
                             Omission omission, const std::string& refusal) {
  const Json& containers = json_array(pod, {"spec", "containers"});
  if (containers.empty() || json_string(pod, {"metadata", "labels", names::kInjectLabel}) == "disabled" ||
      json_string(pod, {"spec", "os", "name"}) == "windows" || has_our_parts(pod)) {
    return Json::array();
  }
  // A static pod's mirror runs nothing, and may not have a token.
  if (!json_at(pod, {"metadata", "annotations", "kubernetes.io/config.mirror"}).is_null()) return Json::array();
  const Json& main = *std::max_element(containers.begin(), containers.end(),
                                       [](const Json& a, const Json& b) { return gpus_of(a) < gpus_of(b); });
  if (gpus_of(main) == 0 && !job_ref_of(pod).launches) return Json::array();
  return Injection(pod, main, settings, limits, omission, refusal).patch();
}

}  // namespace whichrank::jobs
