#pragma once

#include <string>

#include "lib/base/json.h"

// How the NCCL profiler plugin reaches a job's container. No variable names it: one would displace a profiler that the
// image sets, and would not reach ranks that start through ssh. It is mounted where NCCL looks last for its default.
namespace whichrank::jobs {

// An emptyDir that the preflight fills, in a pod that has our emptyDirs anyway. In any other pod it is a projected
// volume with no sources, which a drain, a quota and Pod Security all accept, and the node's agent fills it.
inline constexpr const char* kPluginVolume = "whichrank-nccl";

enum class PluginMode { disabled, calls, kernels };

// The pod's annotation, or else `fallback`.
PluginMode plugin_mode(const Json& pod, PluginMode fallback);
PluginMode plugin_mode_named(std::string_view name, PluginMode fallback);

// Why the container cannot have the plugin, as a clause; empty if it can.
std::string obstacle_to_plugin(const Json& container, PluginMode mode);

// The counters' folder, and the plugin under NCCL's or RCCL's default name.
Json plugin_mounts();

}  // namespace whichrank::jobs
