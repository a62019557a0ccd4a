#include <algorithm>
#include <array>
#include <set>

#include "lib/checks/finding_builder.h"
#include "lib/checks/peers.h"
#include "lib/checks/selection.h"

namespace whichrank::checks {
namespace {

using Profile = std::map<std::string, std::string>;

// Those that name a node's own devices, files or identity, or that change only what is logged.
bool may_differ(const std::string& name) {
  constexpr auto kParts = std::to_array<std::string_view>({"DEBUG", "_FILE", "HOSTID", "_HCA", "IFNAME", "GID_INDEX",
                                                           "_ADDR", "CPUSET", "_DIR", "_PATH", "_SERVICE_", "_PORT_"});
  return std::ranges::any_of(kParts, [&](std::string_view part) { return name.find(part) != std::string::npos; });
}

std::string value_in(const Profile& profile, const std::string& key) {
  const auto found = profile.find(key);
  return found == profile.end() ? "" : found->second;
}

Problem difference(const std::string& key, const std::string& own, const Peer& other) {
  const std::string theirs = value_in(other.profile, key);
  const auto shown = [](const std::string& value) { return value.empty() ? "unset" : value; };
  const bool is_setting = key.starts_with("NCCL_");
  const std::string nodes = other.node.empty() ? "that pod's node" : "node " + other.node;
  return {.status = Status::warn,
          .summary = fmt::format("{} is {} here, but {} in pod {}.", is_setting ? key : "The " + key, shown(own),
                                 shown(theirs), other.pod),
          .next = is_setting ? fmt::format("Give {} one value in all of the job's pod templates.", key)
                             : fmt::format(
                                   "Bring this node and {} into line, or keep the job to one kind with a nodeSelector.",
                                   nodes),
          .cause = key == "RoCE MTU" ? "mtu-mismatch" : "",
          .fault = is_setting ? Fault::job : Fault::node};
}

}  // namespace

Profile profile_of(const NodeFacts& node, const PodFacts& pod) {
  constexpr std::size_t kMostEntries = 48;
  Profile profile;
  if (const PciDevice* gpu = pod.gpus.empty() ? nullptr : node.find_pci(pod.gpus.front())) {
    profile["GPU model"] = fmt::format("{:04x}:{:04x}", gpu->vendor, gpu->device);
    const KernelModule* module = node.find_module(gpu->vendor == kAmdVendor ? "amdgpu" : "nvidia");
    if (module != nullptr)
      profile["GPU driver"] = module->version.empty() ? "in-tree " + node.kernel_release : module->version;
  }
  const std::vector<const RdmaPort*> ports = usable_ports(node, pod);
  const NameFilter sockets(setting(pod, "NCCL_SOCKET_IFNAME"));
  for (const NetworkInterface& interface : pod.interfaces) {
    if (interface.mtu <= 0 || interface.name == "lo" || !interface.usable) continue;
    const bool roce = std::ranges::any_of(ports, [&](const RdmaPort* port) {
      const Gid* gid = gid_in_force(*port, pod);
      return gid != nullptr && gid->interface == interface.name;
    });
    if (roce) profile.try_emplace("RoCE MTU", std::to_string(interface.mtu));
    if (sockets.entries.empty() ? interface.name.starts_with('e') : sockets.selects(interface.name)) {
      profile.try_emplace("MTU", std::to_string(interface.mtu));
    }
  }
  for (const auto& [name, value] : pod.settings) {
    if (name.starts_with("NCCL_") && !may_differ(name) && profile.size() < kMostEntries) {
      profile[shorten(printable(name), 64)] = shorten(printable(value), 64);
    }
  }
  return profile;
}

Finding judge_job_consistency(const Inputs& inputs, const Thresholds& /*thresholds*/) {
  if (!inputs.peers) return without_peers(inputs);
  const Peer& self = inputs.peers->self;
  FindingBuilder builder;
  builder.details["profile"] = self.profile;
  std::set<std::string> told;
  bool compared = false;
  for (const Peer& other : inputs.peers->others) {
    if (!is_current_peer(self, other) || other.profile.empty()) continue;
    compared = true;
    // A launcher has no GPU, and no need of the workers' settings.
    const bool same_role = self.profile.contains("GPU model") == other.profile.contains("GPU model");
    Profile both = self.profile;
    both.insert(other.profile.begin(), other.profile.end());
    for (const auto& entry : both) {
      const std::string& key = entry.first;
      const std::string own = value_in(self.profile, key);
      const std::string theirs = value_in(other.profile, key);
      const bool comparable = key.starts_with("NCCL_") ? same_role : !own.empty() && !theirs.empty();
      if (comparable && own != theirs && told.insert(key).second) builder.add(difference(key, own, other));
    }
  }
  if (!compared) return skipped("No other pod of the job has reported yet.");
  return builder.finish("Driver, GPU model, MTU and NCCL settings agree with the pods seen so far.");
}

}  // namespace whichrank::checks
