#include "lib/jobs/evidence.h"

#include <algorithm>
#include <array>
#include <set>

#include "lib/base/text.h"
#include "lib/jobs/container.h"
#include "lib/jobs/job.h"
#include "lib/model/names.h"

namespace whichrank::jobs {
namespace {

constexpr const char* kSharedMemory = "/dev/shm";
constexpr std::array kMultiEngineLibraries = {"vllm", "sglang"};

// PyTorch has renamed its settings, so one setting may have two names. A user who sets either has chosen.
struct Setting {
  std::vector<std::string> names;
  std::string value;
};

std::string evidence_choice(const Json& pod) {
  return json_string(pod, {"metadata", "annotations", names::kEvidenceAnnotation});
}

bool is_on_empty_dir(const Json& pod, const Json& container, const std::string& path) {
  const Json& mount = mount_holding(container, path);
  const Json& volumes = json_array(pod, {"spec", "volumes"});
  return !mount.is_null() && std::any_of(volumes.begin(), volumes.end(), [&](const Json& volume) {
    return volume.contains("emptyDir") && json_at(volume, {"name"}) == json_at(mount, {"name"});
  });
}

// PyTorch's is $XDG_CACHE_HOME, or else ~/.cache. Where the spec names neither, the mounts say whose home it may be.
std::set<std::string> possible_cache_folders(const Json& container) {
  if (const std::string cache = json_string(variable_of(container, "XDG_CACHE_HOME"), {"value"}); !cache.empty()) {
    return {cache};
  }
  if (const std::string home = json_string(variable_of(container, "HOME"), {"value"}); !home.empty()) {
    return {home + "/.cache"};
  }
  std::set<std::string> folders = {"/root/.cache"};
  for (const Json& mount : json_array(container, {"volumeMounts"})) {
    const std::vector<std::string> parts = split(json_string(mount, {"mountPath"}), '/');
    if (parts.empty() || parts.front() != "home") continue;
    folders.insert("/home/" + (parts.size() > 1 ? parts[1] : "*") + "/.cache");
  }
  return folders;
}

// TORCH_NCCL_DUMP_ON_TIMEOUT is not among them. PyTorch has it on from 2.7, and with it 2.4 aborts ranks that are
// still working when the store's host has finished.
std::vector<Setting> free_settings(const Json& container, const SharedFiles& files, bool with_pipes) {
  std::vector<Setting> settings = {{{"NCCL_DEBUG"}, "WARN"}};
  // Megatron prefers the environment to this flag, so the user's dumps would move to where they die with the pod.
  if (files.dump_stem.empty() || command_mentions(container, "--flight-recorder-dump-path")) return settings;
  settings.push_back({{"TORCH_FR_BUFFER_SIZE", "TORCH_NCCL_TRACE_BUFFER_SIZE"}, "2000"});
  settings.push_back({{"TORCH_FR_DUMP_TEMP_FILE", "TORCH_NCCL_DEBUG_INFO_TEMP_FILE"}, files.dump_stem});
  if (with_pipes && !files.pipe_stem.empty()) settings.push_back({{kPipeSetting}, files.pipe_stem});
  return settings;
}

// Otherwise it is the host's or a volume's, and other pods' files may be in it.
bool has_own_shared_memory(const Json& pod) {
  const Json& containers = json_array(pod, {"spec", "containers"});
  const auto mounts_it = [](const Json& container) { return !mount_holding(container, kSharedMemory).is_null(); };
  return !json_bool(pod, {"spec", "hostIPC"}) && std::none_of(containers.begin(), containers.end(), mounts_it);
}

bool is_declared(const Json& pod, const std::string& name) {
  std::string declared = json_string(pod, {"metadata", "annotations", names::kEnvironmentAnnotation});
  std::replace(declared.begin(), declared.end(), ';', '\n');
  const std::vector<std::string> lines = split(declared, '\n');
  return std::any_of(lines.begin(), lines.end(), [&](const std::string& line) { return line.starts_with(name + "="); });
}

// `env` beats `envFrom`, whose content we do not read.
bool may_come_from_source(const Json& container, const std::string& name) {
  const Json& sources = json_array(container, {"envFrom"});
  return std::any_of(sources.begin(), sources.end(),
                     [&](const Json& source) { return name.starts_with(json_string(source, {"prefix"})); });
}

}  // namespace

bool wants_evidence_settings(const Json& pod, EvidencePolicy policy) {
  const std::string choice = evidence_choice(pod);
  if (policy == EvidencePolicy::no_pod || choice == "disabled" || choice == "volume") return false;
  return policy == EvidencePolicy::all_pods || choice == "enabled";
}

std::vector<std::string> default_dump_globs(const Json& pod, const Json& container) {
  std::vector<std::string> globs = {"/tmp/nccl_trace_rank_[0-9]*"};  // older releases
  for (const std::string& cache : possible_cache_folders(container)) {
    globs.push_back(cache + "/torch/*_trace_rank_[0-9]*");
  }
  std::erase_if(globs, [&](const std::string& glob) { return !is_on_empty_dir(pod, container, glob); });
  return globs;
}

SharedFiles shared_files(const Json& pod, const Json& main, bool always_on_volume) {
  const Json& volumes = json_array(pod, {"spec", "volumes"});
  const auto is_empty_dir = [](const Json& volume) { return !json_at(volume, {"emptyDir"}).is_null(); };
  const bool asked = evidence_choice(pod) == "enabled" || evidence_choice(pod) == "volume";
  if (always_on_volume || asked || std::any_of(volumes.begin(), volumes.end(), is_empty_dir)) {
    const std::string folder = kEvidenceFolder;
    return {.on_volume = true,
            .report = folder + "/preflight.json",
            .dump_stem = folder + "/trace_",
            .pipe_stem = std::string(kPipeFolder) + "/rank_"};
  }
  if (!has_own_shared_memory(pod)) return {};

  // A folder with an ACL will not do here: start scripts empty /dev/shm, and PyTorch dies without its pipe's folder.
  // So the sidecar can write to the pipes only if it runs as the job's user, which it does unless that is root.
  const std::string stem = std::string(kSharedMemory) + "/whichrank_";
  const bool is_same_user = security_id(pod, main, "runAsUser") > 0;
  return {
      .report = stem + "preflight.json", .dump_stem = stem + "trace_", .pipe_stem = is_same_user ? stem + "rank_" : ""};
}

bool may_run_several_engines(const Json& pod, const Json& container) {
  const auto is_run = [&](const char* name) {
    return command_mentions(container, name) || json_string(container, {"image"}).find(name) != std::string::npos;
  };
  return job_ref_of(pod).workload.may_idle || std::ranges::any_of(kMultiEngineLibraries, is_run);
}

EvidenceSettings evidence_settings(const Json& pod, const Json& container, const SharedFiles& files, bool with_pipes) {
  EvidenceSettings evidence;
  for (const Setting& setting : free_settings(container, files, with_pipes)) {
    const auto any_name = [&](const auto& test) {
      return std::any_of(setting.names.begin(), setting.names.end(), test);
    };
    if (any_name([&](const std::string& name) {
          return !variable_of(container, name).is_null() || is_declared(pod, name);
        })) {
      continue;
    }
    if (evidence_choice(pod) != "enabled" &&
        any_name([&](const std::string& name) { return may_come_from_source(container, name); })) {
      evidence.held_back = true;
      continue;
    }
    for (const std::string& name : setting.names)
      evidence.variables.push_back({{"name", name}, {"value", setting.value}});
    evidence.sets_dumps |= setting.value == files.dump_stem;
    evidence.sets_pipes |= setting.value == files.pipe_stem;
  }
  return evidence;
}

}  // namespace whichrank::jobs
