#include "lib/host/node/pod_facts.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <sys/resource.h>
#include <sys/statvfs.h>

#include <algorithm>
#include <array>

#include "lib/base/text.h"

namespace whichrank::host {
namespace {

// Other variables may hold secrets, so they are never read.
bool concerns_us(std::string_view name) {
  constexpr auto kPrefixes = std::to_array<std::string_view>(
      {"NCCL_", "RCCL_", "UCX_", "HSA_", "FI_", "CUDA_VISIBLE_DEVICES", "CUDA_MPS_", "NVIDIA_VISIBLE_DEVICES",
       "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "PCIDEVICE_", "SLURM_JOB_NUM_NODES", kGpusSetting, kRdmaSetting,
       kSpansNodesSetting});
  return std::ranges::any_of(kPrefixes, [&](std::string_view prefix) { return name.starts_with(prefix); });
}

bool was_given(const HostFs& tree, const PciDevice& gpu) {
  if (gpu.vendor != kNvidiaVendor && !tree.exists("/dev/kfd")) return false;
  return std::ranges::any_of(device_files_of(tree, gpu), [&](const std::string& file) { return tree.can_use(file); });
}

int gpu_device_files(const HostFs& tree) {
  const auto numbered = [&](const std::string& folder, std::string_view prefix) {
    return static_cast<int>(std::ranges::count_if(tree.list(folder), [&](const std::string& name) {
      return name.starts_with(prefix) && parse_int(name.substr(prefix.size())) && tree.exists(folder + "/" + name);
    }));
  };
  const int amd = tree.exists("/dev/kfd") ? numbered("/dev/dri", "renderD") : 0;
  // WSL and Tegra have one file, whatever the GPUs.
  const int other = tree.exists("/dev/dxg") || tree.exists("/dev/nvmap") ? 1 : 0;
  return std::max({numbered("/dev", "nvidia"), amd, other});
}

bool has_imex_channel(const HostFs& tree) {
  const std::string folder = "/dev/nvidia-caps-imex-channels/";
  return std::ranges::any_of(tree.list(folder), [&](const std::string& name) { return tree.exists(folder + name); });
}

std::vector<std::string> rdma_devices(const HostFs& tree, const NodeFacts& node, bool captured) {
  // A copy may lack the table that says which device a node belongs to.
  const bool any_node =
      captured && !tree.exists("/sys/class/infiniband_verbs") &&
      std::ranges::any_of(tree.list("/dev/infiniband"), [](auto& name) { return name.starts_with("uverbs"); });
  std::vector<std::string> devices;
  for (const RdmaPort& port : node.rdma_ports) {
    if (!devices.empty() && devices.back() == port.device) continue;
    const std::string file = "/dev/infiniband/" + port.verbs_node;
    if (any_node || (!port.verbs_node.empty() && (captured ? tree.exists(file) : tree.can_use(file)))) {
      devices.push_back(port.device);
    }
  }
  return devices;
}

std::vector<NetworkInterface> interfaces(const HostFs& tree, bool captured) {
  std::map<std::string, bool> usable;
  ifaddrs* addresses = nullptr;
  if (!captured && ::getifaddrs(&addresses) == 0) {
    for (const ifaddrs* entry = addresses; entry != nullptr; entry = entry->ifa_next) {
      const int family = entry->ifa_addr != nullptr ? entry->ifa_addr->sa_family : AF_UNSPEC;
      usable[entry->ifa_name] |= (family == AF_INET || family == AF_INET6) && (entry->ifa_flags & IFF_UP) != 0;
    }
    ::freeifaddrs(addresses);
  } else {
    for (const std::string& name : tree.list("/sys/class/net")) usable[name] = true;
  }
  std::vector<NetworkInterface> found;
  for (const auto& [name, is_usable] : usable) {
    if (!tree.exists("/sys/class/net/" + name) && captured) continue;
    found.push_back(
        {.name = name, .mtu = static_cast<int>(tree.number("/sys/class/net/" + name + "/mtu")), .usable = is_usable});
  }
  return found;
}

DriverLibrary driver_library(const HostFs& tree, const std::string& name, bool captured) {
  std::vector<std::string> folders = split(captured ? "" : environment("LD_LIBRARY_PATH"), ':');
  folders.insert(folders.end(), {"/usr/lib/x86_64-linux-gnu", "/usr/lib/aarch64-linux-gnu", "/usr/lib64", "/usr/lib",
                                 "/lib/x86_64-linux-gnu", "/lib/aarch64-linux-gnu", "/usr/local/nvidia/lib64"});
  for (const std::string& folder : folders) {
    const std::string path = folder.starts_with('/') ? tree.resolve(folder + "/" + name + ".1") : "";
    if (path.empty()) continue;
    const std::string file = last_part(path);
    const std::string suffix = file.starts_with(name + ".") ? file.substr(name.size() + 1) : "";
    // Drivers count from the hundreds: libcuda.so.1.1, as on Tegra and WSL, names none.
    return {path, suffix.find('.') != std::string::npos && suffix.find('.') >= 3 ? suffix : ""};
  }
  return {};
}

std::int64_t memlock_bytes(const HostFs& tree) {
  constexpr int kIpcLock = 14;
  const std::int64_t capabilities = parse_int(value_of(tree.text("/proc/self/status"), "CapEff:"), 16).value_or(0);
  // In a user namespace the capability does not lift the limit.
  const bool own_users = tree.exists("/proc/self/uid_map") && !tree.text("/proc/self/uid_map").ends_with("4294967295");
  if ((capabilities >> kIpcLock & 1) != 0 && !own_users) return kUnlimited;
  rlimit limit{};
  if (::getrlimit(RLIMIT_MEMLOCK, &limit) != 0) return -1;
  return static_cast<std::int64_t>(std::min<rlim_t>(limit.rlim_max, kUnlimited));
}

void read_shared_memory(PodFacts& facts) {
  struct statvfs shm{};
  if (::statvfs("/dev/shm", &shm) != 0) return;
  facts.shm_bytes = shm.f_blocks == 0 ? kUnlimited : static_cast<std::int64_t>(shm.f_bavail * shm.f_frsize);
  facts.shm_writable = ::access("/dev/shm", W_OK) == 0;
}

}  // namespace

std::vector<std::string> device_files_of(const HostFs& tree, const PciDevice& gpu) {
  std::vector<std::string> files;
  if (gpu.vendor == kNvidiaVendor) {
    const std::string minor =
        value_of(tree.text("/proc/driver/nvidia/gpus/" + gpu.address + "/information"), "Device Minor:");
    if (!minor.empty()) files.push_back("/dev/nvidia" + minor);
    return files;
  }
  for (const std::string& node : tree.list("/sys/bus/pci/devices/" + gpu.address + "/drm")) {
    if (node.starts_with("renderD")) files.push_back("/dev/dri/" + node);
  }
  return files;
}

Settings read_settings(std::string_view declared, std::string_view saved) {
  Settings settings;
  const auto add = [&](std::string_view entry) {
    const std::size_t equals = entry.find('=');
    if (equals == std::string_view::npos || !concerns_us(entry)) return;
    settings[std::string(trim(entry.substr(0, equals)))] = trim(entry.substr(equals + 1));
  };
  for (const std::string& line : split(saved, '\n')) add(line);
  for (char** entry = environ; *entry != nullptr; ++entry) add(*entry);
  for (const std::string& line : split(declared, '\n')) {
    for (const std::string& entry : split(line, ';')) add(entry);
  }
  return settings;
}

std::int64_t memory_limit(const HostFs& tree) {
  std::int64_t lowest = kUnlimited;
  const auto consider = [&](const std::string& path) {
    if (const std::int64_t limit = tree.number(path); limit > 0) lowest = std::min(lowest, limit);
  };
  consider("/sys/fs/cgroup/memory/memory.limit_in_bytes");  // version 1
  std::string folder = "/sys/fs/cgroup";
  consider(folder + "/memory.max");
  for (const std::string& part : split(value_of(tree.text("/proc/self/cgroup"), "0::"), '/')) {
    folder += "/" + part;
    consider(folder + "/memory.max");
  }
  return lowest;
}

PodFacts read_pod_facts(const HostFs& tree, const NodeFacts& node, Settings settings, bool captured) {
  PodFacts facts{.captured = captured,
                 .settings = std::move(settings),
                 .hostname = tree.text("/proc/sys/kernel/hostname"),
                 .gpu_device_files = gpu_device_files(tree),
                 .imex_channel = has_imex_channel(tree),
                 .rdma_devices = rdma_devices(tree, node, captured),
                 .interfaces = interfaces(tree, captured),
                 .libcuda = driver_library(tree, "libcuda.so", captured),
                 .libnvml = driver_library(tree, "libnvidia-ml.so", captured)};
  for (const PciDevice& device : node.pci) {
    if (device.is_gpu() && !device.is_passed_through() && (captured || was_given(tree, device))) {
      facts.gpus.push_back(device.address);
    }
  }
  if (captured) return facts;
  facts.memlock_bytes = memlock_bytes(HostFs("/"));
  read_shared_memory(facts);
  return facts;
}

}  // namespace whichrank::host
