#include "lib/model/node_facts.h"

#include <algorithm>
#include <cstdlib>

namespace whichrank {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(PciLink, speed, max_speed, width, max_width)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(PciDevice, address, bridges, vendor, device, class_code, driver, model,
                                                physical_function, numa_node, config_read, acs_control, ats_enabled,
                                                unresponsive, link, iommu, xgmi_known, xgmi_peers, uncorrected_errors,
                                                pages_awaiting_retirement, pages_not_retired)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(KernelModule, name, version, taint, state, installed, proprietary)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(DkmsModule, name, version, built)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Gid, index, value, type, interface)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(RdmaPort, device, number, pci_address, driver, verbs_node, iwarp,
                                                management, state, physical_state, link_layer, rate, interface,
                                                gids_read, gids, infiniband_gid, counters)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(KernelLine, seconds_since_boot, text)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(NodeFacts, boot_id, kernel_release, uptime, virtual_machine, arm_cpu,
                                                amd_cpu, pci_read, pci, modules_read, modules, dkms, rdma_ports,
                                                iommu_mode, kernel_log_read, kernel_log)

bool PciDevice::is_gpu() const {
  constexpr int kDisplayClass = 0x03;
  constexpr int kAcceleratorClass = 0x12;
  constexpr int kAtiServerConsole = 0x515E;
  if (vendor == kNvidiaVendor) return class_code >> 16 == kDisplayClass;
  if (vendor != kAmdVendor || driver == "radeon" || device == kAtiServerConsole) return false;
  return class_code >> 16 == kDisplayClass || class_code >> 16 == kAcceleratorClass;
}

// "400 Gb/sec (4X NDR)".
double RdmaPort::gigabits() const {
  const double value = std::strtod(rate.c_str(), nullptr);
  return value > 0 ? value : 0;
}

const PciDevice* NodeFacts::find_pci(std::string_view address) const {
  const auto found = std::ranges::find(pci, address, &PciDevice::address);
  return found == pci.end() ? nullptr : &*found;
}

const KernelModule* NodeFacts::find_module(std::string_view name) const {
  const auto found = std::ranges::find(modules, name, &KernelModule::name);
  return found == modules.end() ? nullptr : &*found;
}

Json to_json(const NodeFacts& facts) { return facts; }

NodeFacts node_facts_from_json(const Json& json) {
  try {
    return json.get<NodeFacts>();
  } catch (const Json::exception&) {
    return {};
  }
}

}  // namespace whichrank
