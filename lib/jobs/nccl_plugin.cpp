#include "lib/jobs/nccl_plugin.h"

#include <fmt/core.h>

#include "lib/jobs/container.h"
#include "lib/model/counter_file.h"
#include "lib/model/names.h"

namespace whichrank::jobs {
namespace {

// Debian's and Red Hat's loaders search these after LD_LIBRARY_PATH and their cache.
// A mount under a dangling link stops the container. Unlike /usr/lib64, these two hold the dynamic loader, so they
// resolve in any image that can run a program.
// RCCL's default name differs between releases, so every pod gets both.
std::vector<std::string> plugin_paths() {
  return {"/lib/libnccl-profiler.so", "/lib64/libnccl-profiler.so", "/lib/librccl-profiler.so",
          "/lib64/librccl-profiler.so"};
}

}  // namespace

PluginMode plugin_mode_named(std::string_view name, PluginMode fallback) {
  if (name == "disabled") return PluginMode::disabled;
  if (name == "calls") return PluginMode::calls;
  return name == "kernels" ? PluginMode::kernels : fallback;
}

PluginMode plugin_mode(const Json& pod, PluginMode fallback) {
  return plugin_mode_named(json_string(pod, {"metadata", "annotations", names::kPluginAnnotation}), fallback);
}

std::string obstacle_to_plugin(const Json& container, PluginMode mode) {
  if (mode == PluginMode::disabled) return "the plugin is disabled";
  if (!variable_of(container, "NCCL_PROFILER_PLUGIN").is_null()) return "the job sets NCCL_PROFILER_PLUGIN";
  std::vector<std::string> paths = plugin_paths();
  // In most images /lib and /lib64 are links into /usr.
  for (const std::string& path : plugin_paths()) paths.push_back("/usr" + path);
  paths.emplace_back(counter_file::kDefaultFolder);
  for (const std::string& path : paths) {
    if (!mount_holding(container, path).is_null()) return fmt::format("a volume of the job's holds {}", path);
  }
  return "";
}

Json plugin_mounts() {
  Json mounts = Json::array();
  const auto add = [&](const std::string& path) -> Json& {
    Json& mount = mounts.emplace_back(Json::object());
    mount["name"] = kPluginVolume;
    mount["mountPath"] = path;
    return mount;
  };
  add(counter_file::kDefaultFolder);
  // If the file has not been delivered, the kubelet makes a folder in its place, which NCCL passes over.
  for (const std::string& path : plugin_paths()) {
    Json& mount = add(path);
    mount["subPath"] = counter_file::kPluginName;
    mount["readOnly"] = true;
  }
  return mounts;
}

}  // namespace whichrank::jobs
