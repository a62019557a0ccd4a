#include <algorithm>

#include "lib/checks/gpus.h"
#include "lib/checks/nccl_names.h"
#include "lib/checks/selection.h"

namespace whichrank::checks {
namespace {

constexpr double kMiB = 1 << 20;

void judge_memlock(const PodFacts& pod, const Thresholds& thresholds, FindingBuilder& builder) {
  if (pod.memlock_bytes == kUnlimited) builder.rule_out("memlock-limit");
  const auto limit = static_cast<double>(pod.memlock_bytes);
  if (limit < 0 || limit >= thresholds.at("min_memlock_mib") * kMiB) return;
  builder.add(
      {Status::warn, fmt::format("The memlock limit is {}, and RDMA pins its buffers.", size_text(limit)),
       "Add the IPC_LOCK capability to the container, or set LimitMEMLOCK=infinity for the node's container runtime.",
       "", Fault::job});
}

void judge_shared_memory(const PodFacts& pod, const Thresholds& thresholds, FindingBuilder& builder) {
  const auto free = static_cast<double>(pod.shm_bytes);
  const std::string mount = "Mount a volume `emptyDir: {medium: Memory}` at /dev/shm.";
  if (free < 0) return;
  if (!pod.shm_writable) {
    builder.add({Status::warn, "This user cannot write to /dev/shm.", mount, "shm-permissions", Fault::job});
  } else if (free < thresholds.at("min_shm_mib") * kMiB) {
    builder.add({Status::warn,
                 fmt::format("/dev/shm has {} free, which NCCL and data loaders soon fill.", size_text(free)), mount,
                 "", Fault::job});
  }
}

// A launcher has no GPU, and only hands the variable on to its workers.
void judge_socket_interface(const PodFacts& pod, bool runs_nccl, FindingBuilder& builder) {
  const std::string value = setting(pod, "NCCL_SOCKET_IFNAME");
  // NCCL ignores a value of one character.
  if (value.size() < 2 || pod.interfaces.empty()) return;
  const NameFilter filter(value);
  std::vector<std::string> usable;
  for (const NetworkInterface& interface : pod.interfaces) {
    if (!interface.usable) continue;
    if (filter.selects(interface.name)) return;
    if (interface.name != "lo") usable.push_back(interface.name);
  }
  builder.add(
      {runs_nccl ? Status::fail : Status::warn,
       fmt::format("NCCL_SOCKET_IFNAME={} matches no interface with an address, so NCCL cannot start. This pod has {}.",
                   value, usable.empty() ? "only lo" : listed(usable, 6)),
       fmt::format("Remove it, or set NCCL_SOCKET_IFNAME={}. If a start script changes it, declare that in the pod "
                   "annotation whichrank.dev/environment.",
                   shell_word(usable.empty() ? "lo" : usable.front())),
       "wrong-socket-interface", Fault::job});
}

void judge_hca(const Inputs& inputs, FindingBuilder& builder) {
  const std::string value = setting(inputs.pod, "NCCL_IB_HCA");
  const NameFilter filter(value);
  const auto selected = [&](const RdmaPort& port) { return port.is_efa() || filter.selects(port.device, port.number); };
  if (filter.entries.empty() || rdma_disabled(inputs.pod) || std::ranges::any_of(inputs.node.rdma_ports, selected))
    return;
  if (filter.exclude && inputs.node.rdma_ports.empty()) return;
  builder.add({Status::warn,
               fmt::format("NCCL_IB_HCA={} matches no RDMA port, so NCCL will use sockets without saying so.", value),
               "Remove it, or choose from `ls /sys/class/infiniband`", "wrong-hca", Fault::job});
}

void judge_efa(const Inputs& inputs, FindingBuilder& builder) {
  const auto is_efa = [](const RdmaPort& port) { return port.is_efa(); };
  const bool present = std::ranges::any_of(inputs.node.rdma_ports, is_efa);
  const bool given = std::ranges::any_of(inputs.node.rdma_ports, [&](const RdmaPort& port) {
    return port.is_efa() && std::ranges::count(inputs.pod.rdma_devices, port.device) > 0;
  });
  const std::string provider = setting(inputs.pod, "FI_PROVIDER");
  if (provider == "efa" && !given) {
    builder.add(
        {Status::warn,
         fmt::format("FI_PROVIDER=efa is set, but this {} no EFA device.", present ? "pod was given" : "node has"),
         "Request the resource vpc.amazonaws.com/efa for the container.", "rdma-device-not-exposed", Fault::job});
  }
  if (!given) return;
  const std::string net = setting(inputs.pod, "NCCL_NET");
  const bool other_provider = !provider.empty() && !NameFilter(provider).selects("efa");
  if (other_provider || net == "IB" || net == "Socket" || setting(inputs.pod, "NCCL_NET_PLUGIN") == "none") {
    const std::string name = other_provider                   ? "FI_PROVIDER"
                             : net == "IB" || net == "Socket" ? "NCCL_NET"
                                                              : "NCCL_NET_PLUGIN";
    builder.add({Status::warn,
                 fmt::format("{}={} keeps NCCL off this pod's EFA devices, which need libfabric's plugin.", name,
                             setting(inputs.pod, name)),
                 fmt::format("Remove {}, and see that `fi_info -p efa` works in the job's image.", name),
                 "transport-setting", Fault::job});
  }
}

void judge_iommu(const Inputs& inputs, bool peer_traffic, FindingBuilder& builder) {
  const std::string& mode = inputs.node.iommu_mode;
  builder.details["iommu"] = mode;
  if (inputs.node.virtual_machine) return;
  if (mode == "off" || mode == "passthrough") builder.rule_out("iommu-enabled");
  // Grace needs its SMMU on, and its kernels are the ones with 64 KiB pages.
  if (mode != "translated" || !peer_traffic || inputs.node.kernel_release.ends_with("64k")) return;
  builder.add({Status::warn, "The IOMMU translates DMA, which can slow or break traffic between devices.",
               "Add iommu=pt to the node's kernel command line; `cat /proc/cmdline` shows it.", "iommu-enabled"});
}

}  // namespace

Finding judge_environment(const Inputs& inputs, const Thresholds& thresholds) {
  const PodFacts& pod = inputs.pod;
  const std::size_t gpus = job_gpus(inputs).size();
  const bool rdma = !usable_ports(inputs.node, pod).empty();
  FindingBuilder builder;
  judge_socket_interface(pod, gpus > 0 || pod.captured, builder);
  for (const auto& variable : pod.settings) {
    const std::string intended = intended_nccl_name(variable.first);
    if (intended.empty()) continue;
    builder.add({Status::warn, fmt::format("NCCL reads no variable called {}.", variable.first),
                 fmt::format("Rename it to {}.", intended), "", Fault::job});
  }
  judge_hca(inputs, builder);
  judge_efa(inputs, builder);
  if (rdma) judge_memlock(pod, thresholds, builder);
  if (gpus > 0) judge_shared_memory(pod, thresholds, builder);
  judge_iommu(inputs, gpus > 1 || (gpus > 0 && rdma), builder);
  builder.details["memlock_bytes"] = pod.memlock_bytes;
  builder.details["shm_bytes"] = pod.shm_bytes;
  return builder.finish(pod.captured ? "The job's settings fit this node; limits are not part of a captured tree."
                                     : "The job's settings and limits fit this node.");
}

}  // namespace whichrank::checks
