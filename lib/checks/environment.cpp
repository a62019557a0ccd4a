#include <algorithm>

#include "lib/checks/gpus.h"
#include "lib/checks/nccl_names.h"
#include "lib/checks/selection.h"
#include "lib/checks/traffic.h"

namespace whichrank::checks {
namespace {

constexpr double kMiB = 1 << 20;

void judge_memlock(const PodFacts& pod, const Thresholds& thresholds, FindingBuilder& builder) {
  if (pod.memlock_bytes == kUnlimited) builder.rule_out("memlock-limit");
  const auto limit = static_cast<double>(pod.memlock_bytes);
  if (limit < 0 || limit >= thresholds.at("min_memlock_mib") * kMiB) return;
  builder.add({.status = Status::warn,
               .summary = fmt::format("The memlock limit is {}, and RDMA pins its buffers.", size_text(limit)),
               .next = "Add the IPC_LOCK capability to the container, or set LimitMEMLOCK=infinity for the node's "
                       "container runtime.",
               .fault = Fault::job});
}

void judge_shared_memory(const PodFacts& pod, const Thresholds& thresholds, FindingBuilder& builder) {
  const auto free = static_cast<double>(pod.shm_bytes);
  const std::string mount = "Mount a volume `emptyDir: {medium: Memory}` at /dev/shm.";
  if (free < 0) return;
  if (!pod.shm_writable) {
    builder.add({.status = Status::warn,
                 .summary = "This user cannot write to /dev/shm.",
                 .next = mount,
                 .cause = "shm-permissions",
                 .fault = Fault::job});
  } else if (free < thresholds.at("min_shm_mib") * kMiB) {
    builder.add(
        {.status = Status::warn,
         .summary = fmt::format("/dev/shm has {} free, which NCCL and data loaders soon fill.", size_text(free)),
         .next = mount,
         .fault = Fault::job});
  }
}

// A launcher has no GPU, and only hands the variable on to its workers. A job of one rank may never start NCCL.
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
  builder.add({.status = runs_nccl ? Status::fail : Status::warn,
               .summary = fmt::format(
                   "NCCL_SOCKET_IFNAME={} matches no interface with an address, so NCCL cannot start. This pod has {}.",
                   value, usable.empty() ? "only lo" : listed(usable, 6)),
               .next = fmt::format(
                   "Remove it, or set NCCL_SOCKET_IFNAME={}. If a start script changes it, declare that in the pod "
                   "annotation whichrank.dev/environment.",
                   shell_word(usable.empty() ? "lo" : usable.front())),
               .cause = "wrong-socket-interface",
               .fault = Fault::job});
}

void judge_hca(const Inputs& inputs, FindingBuilder& builder) {
  const std::string value = setting(inputs.pod, "NCCL_IB_HCA");
  const NameFilter filter(value);
  const auto selected = [&](const RdmaPort& port) { return port.is_efa() || filter.selects(port.device, port.number); };
  if (filter.entries.empty() || !rdma_disabled_by(inputs.pod).empty() ||
      std::ranges::any_of(inputs.node.rdma_ports, selected))
    return;
  if (filter.exclude && inputs.node.rdma_ports.empty()) return;
  builder.add({.status = Status::warn,
               .summary = fmt::format(
                   "NCCL_IB_HCA={} matches no RDMA port, so NCCL will use sockets without saying so.", value),
               .next = "Remove it, or choose from `ls /sys/class/infiniband`",
               .cause = "wrong-hca",
               .fault = Fault::job});
}

void judge_efa(const Inputs& inputs, FindingBuilder& builder) {
  const auto is_efa = [](const RdmaPort& port) { return port.is_efa(); };
  const bool present = std::ranges::any_of(inputs.node.rdma_ports, is_efa);
  const bool given = std::ranges::any_of(inputs.node.rdma_ports, [&](const RdmaPort& port) {
    return port.is_efa() && std::ranges::count(inputs.pod.rdma_devices, port.device) > 0;
  });
  const std::string provider = setting(inputs.pod, "FI_PROVIDER");
  if (provider == "efa" && !given) {
    builder.add({.status = Status::warn,
                 .summary = fmt::format("FI_PROVIDER=efa is set, but this {} no EFA device.",
                                        present ? "pod was given" : "node has"),
                 .next = "Request the resource vpc.amazonaws.com/efa for the container.",
                 .cause = "rdma-device-not-exposed",
                 .fault = Fault::job});
  }
  if (!given) return;
  std::string name;
  if (setting(inputs.pod, "NCCL_NET_PLUGIN") == "none") name = "NCCL_NET_PLUGIN";
  if (selects_network(inputs.pod, "IB") || selects_network(inputs.pod, "Socket")) name = "NCCL_NET";
  if (!provider.empty() && !NameFilter(provider).selects("efa")) name = "FI_PROVIDER";
  if (name.empty()) return;
  builder.add({.status = Status::warn,
               .summary = fmt::format("{}={} keeps NCCL off this pod's EFA devices, which need libfabric's plugin.",
                                      name, setting(inputs.pod, name)),
               .next = fmt::format("Remove {}, and see that `fi_info -p efa` works in the job's image.", name),
               .cause = "transport-setting",
               .fault = Fault::job});
}

void judge_iommu(const Inputs& inputs, bool peer_traffic, FindingBuilder& builder) {
  const std::string& mode = inputs.node.iommu_mode;
  builder.details["iommu"] = mode;
  if (inputs.node.virtual_machine) return;
  if (mode == "off" || mode == "passthrough") builder.rule_out("iommu-enabled");
  // Grace needs its SMMU on, and iommu=pt is an x86 option. Only Arm has kernels with 64 KiB pages.
  const bool is_arm = inputs.node.arm_cpu || inputs.node.kernel_release.ends_with("64k");
  if (mode != "translated" || !peer_traffic || is_arm) return;
  builder.add({.status = Status::warn,
               .summary = "The IOMMU translates DMA, which can slow or break traffic between devices.",
               .next = "Add iommu=pt to the node's kernel command line; `cat /proc/cmdline` shows it.",
               .cause = "iommu-enabled"});
}

}  // namespace

Finding judge_environment(const Inputs& inputs, const Thresholds& thresholds) {
  const PodFacts& pod = inputs.pod;
  const std::size_t gpus = job_gpus(inputs).size();
  const bool rdma = !ports_in_use(inputs).empty();
  FindingBuilder builder;
  judge_socket_interface(pod, (gpus > 0 || pod.captured) && !has_one_rank(inputs), builder);
  for (const auto& variable : pod.settings) {
    const std::string intended = intended_nccl_name(variable.first);
    if (intended.empty()) continue;
    builder.add({.status = Status::warn,
                 .summary = fmt::format("NCCL reads no variable called {}.", variable.first),
                 .next = fmt::format("Rename it to {}.", intended),
                 .fault = Fault::job});
  }
  judge_hca(inputs, builder);
  judge_efa(inputs, builder);
  if (rdma) judge_memlock(pod, thresholds, builder);
  if (gpus > 0) judge_shared_memory(pod, thresholds, builder);
  judge_iommu(inputs, (gpus > 1 && peer_access_enabled(pod.settings)) || (gpus > 0 && rdma), builder);
  builder.details["memlock_bytes"] = pod.memlock_bytes;
  builder.details["shm_bytes"] = pod.shm_bytes;
  return builder.finish(pod.captured ? "The job's settings fit this node; limits are not part of a captured tree."
                                     : "The job's settings and limits fit this node.");
}

}  // namespace whichrank::checks
