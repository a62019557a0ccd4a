#pragma once

#include "lib/host/node/host_fs.h"
#include "lib/model/node_facts.h"
#include "lib/model/pod_facts.h"

namespace whichrank::host {

// The lines of `saved`, overlaid with this process's environment, and that with `declared`: NAME=VALUE, separated by
// line ends or semicolons.
Settings read_settings(std::string_view declared, std::string_view saved = "");

// The files that a process opens to use this GPU, such as /dev/nvidia3. None if it has no driver.
std::vector<std::string> device_files_of(const HostFs& tree, const PciDevice& gpu);

// The lowest limit of this process's cgroup and those above it, or kUnlimited.
std::int64_t memory_limit(const HostFs& tree);

// In a `captured` tree every GPU counts as the job's, and this process's limits are not read.
PodFacts read_pod_facts(const HostFs& tree, const NodeFacts& node, Settings settings, bool captured);

}  // namespace whichrank::host
