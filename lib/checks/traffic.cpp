#include "lib/checks/traffic.h"

#include <algorithm>
#include <array>

#include "lib/checks/gpus.h"
#include "lib/checks/peers.h"
#include "lib/checks/selection.h"

namespace whichrank::checks {
namespace {

// NCCL's path types, nearest first.
enum class Distance { loc, nvl, pix, pxb, phb, sys };

// The value of NCCL_P2P_LEVEL or NCCL_NET_GDR_LEVEL: a path type, or its number in old releases.
std::optional<Distance> level_in(const Settings& settings, const std::string& variable) {
  static const std::map<std::string, Distance> names = {
      {"LOC", Distance::loc}, {"NVL", Distance::nvl}, {"NVB", Distance::nvl}, {"C2C", Distance::nvl},
      {"PIX", Distance::pix}, {"PXB", Distance::pxb}, {"P2C", Distance::pxb}, {"PXN", Distance::pxb},
      {"PHB", Distance::phb}, {"SYS", Distance::sys}};
  constexpr std::array kNumbered = {Distance::loc, Distance::pix, Distance::pxb, Distance::phb, Distance::sys};
  const auto found = settings.find(variable);
  if (found == settings.end()) return std::nullopt;
  if (names.contains(found->second)) return names.at(found->second);
  const std::int64_t number = parse_int(found->second).value_or(-1);
  if (number < 0) return std::nullopt;
  return kNumbered.at(std::min<std::size_t>(number, kNumbered.size() - 1));
}

Distance distance_between(const PciDevice& a, const PciDevice& b) {
  constexpr std::size_t kBridgesOfOneSwitch = 3;  // its upstream port, and a downstream port for each device
  const std::size_t bridges = bridges_between(a, b).size();
  if (bridges > 0) return bridges <= kBridgesOfOneSwitch ? Distance::pix : Distance::pxb;
  return a.numa_node == b.numa_node ? Distance::phb : Distance::sys;
}

// They have neither peer access nor GPUDirect RDMA. A running GPU says so itself; these are for a captured host.
bool is_geforce(const PciDevice& gpu) {
  // RTX 3080, 3090, 3090 Ti, 4080, 4090, 4090 D, 5080, 5090 and 5090 D.
  constexpr std::array kChips = {0x2206, 0x2204, 0x2203, 0x2704, 0x2684, 0x2685, 0x2C02, 0x2B85, 0x2B87};
  return gpu.vendor == kNvidiaVendor && std::ranges::count(kChips, gpu.device) > 0;
}

const GpuInfo* running_gpu(const Inputs& inputs, const PciDevice& gpu) {
  const auto found = std::ranges::find(inputs.probes.gpus, gpu.address, &GpuInfo::address);
  return found == inputs.probes.gpus.end() ? nullptr : &*found;
}

bool has_gpudirect(const Inputs& inputs, const PciDevice& gpu) {
  if (gpu.vendor != kNvidiaVendor) return true;
  const GpuInfo* running = running_gpu(inputs, gpu);
  if (running != nullptr ? !running->gpudirect_rdma : is_geforce(gpu)) return false;
  const NodeFacts& node = inputs.node;
  if (node.find_module("nvidia_peermem") != nullptr || node.find_module("nv_peer_mem") != nullptr) return true;
  // That leaves dma-buf, which only the open module has.
  const KernelModule* module = node.find_module("nvidia");
  return (module == nullptr || !module->proprietary) && setting(inputs.pod, "NCCL_DMABUF_ENABLE") != "0";
}

}  // namespace

Answer spans_nodes(const Inputs& inputs) {
  for (const auto& [variable, if_alone] : {std::pair{kSpansNodesSetting, 0}, {"SLURM_JOB_NUM_NODES", 1}}) {
    if (const auto value = parse_int(setting(inputs.pod, variable)))
      return *value > if_alone ? Answer::yes : Answer::no;
  }
  if (!inputs.peers) return Answer::maybe;
  const Peer& self = inputs.peers->self;
  if (self.independent) return Answer::no;
  const bool peer_elsewhere = std::ranges::any_of(inputs.peers->others, [&](const Peer& other) {
    return is_current_peer(self, other) && !other.node.empty() && !self.node.empty() && other.node != self.node;
  });
  return peer_elsewhere ? Answer::yes : Answer::maybe;
}

bool has_one_rank(const Inputs& inputs) {
  const std::size_t gpus = std::max(inputs.probes.gpus.size(), job_gpus(inputs).size());
  return gpus == 1 && spans_nodes(inputs) == Answer::no;
}

bool asks_for_rdma(const Inputs& inputs) {
  const PodFacts& pod = inputs.pod;
  if (setting(pod, kRdmaSetting) == "1") return true;
  const bool chose_ports = std::ranges::any_of(select_ports(inputs.node, pod).ports, [](const SelectedPort& selected) {
    return selected.given || !selected.required_by.empty();
  });
  if (chose_ports) return true;
  // Clusters give such settings to every pod, so they count for nothing in a job that has no second node.
  const bool tunes_rdma = !setting(pod, "NCCL_IB_HCA").empty() || !gid_index_variable(pod).empty() ||
                          setting(pod, "UCX_NET_DEVICES").find(':') != std::string::npos || selects_network(pod, "IB");
  return tunes_rdma && spans_nodes(inputs) != Answer::no;
}

Answer uses_rdma(const Inputs& inputs) {
  if (!rdma_disabled_by(inputs.pod).empty()) return Answer::no;
  return asks_for_rdma(inputs) ? Answer::yes : spans_nodes(inputs);
}

Ports ports_in_use(const Inputs& inputs) {
  if (uses_rdma(inputs) == Answer::no) return {};
  const Rails rails(inputs.node);
  const Ports usable = usable_ports(inputs.node, inputs.pod);
  const Ports best = rails.best(job_gpu_devices(inputs), usable);
  const Ports best_of_node = rails.best(node_gpu_devices(inputs.node), usable);
  Ports ports;
  for (const SelectedPort& selected : select_ports(inputs.node, inputs.pod).ports) {
    const auto is_among = [&](const Ports& list) { return std::ranges::count(list, selected.port) > 0; };
    const bool named = !selected.required_by.empty() && is_among(usable) && !is_among(best_of_node);
    if (named || is_among(best)) ports.push_back(selected.port);
  }
  return ports;
}

bool peer_access_enabled(const Settings& settings) {
  const auto disabled = settings.find("NCCL_P2P_DISABLE");
  if (disabled != settings.end() && parse_int(disabled->second) == 1) return false;
  return level_in(settings, "NCCL_P2P_LEVEL") != Distance::loc;
}

bool uses_pcie_peer_access(const Inputs& inputs, const PciDevice& a, const PciDevice& b) {
  if (!peer_access_enabled(inputs.pod.settings)) return false;
  const GpuInfo* first = running_gpu(inputs, a);
  const GpuInfo* second = running_gpu(inputs, b);
  const bool both_run = first != nullptr && second != nullptr;
  if (both_run ? std::ranges::count(first->peers, second->index) == 0 : is_geforce(a)) return false;
  // NCCL crosses a host bridge only between two GPUs on an AMD processor. RCCL always may.
  const bool crosses_host_bridges = a.vendor == kAmdVendor || (inputs.node.amd_cpu && job_gpus(inputs).size() <= 2);
  const Distance by_default = crosses_host_bridges ? Distance::sys : Distance::pxb;
  return distance_between(a, b) <= level_in(inputs.pod.settings, "NCCL_P2P_LEVEL").value_or(by_default);
}

bool uses_gpudirect(const Inputs& inputs, const PciDevice& gpu, const PciDevice& card) {
  const Distance farthest = level_in(inputs.pod.settings, "NCCL_NET_GDR_LEVEL").value_or(Distance::pxb);
  return has_gpudirect(inputs, gpu) && distance_between(gpu, card) <= farthest;
}

}  // namespace whichrank::checks
