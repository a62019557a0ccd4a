#include "lib/host/node/node_facts.h"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "lib/host/node/host_fs.h"

namespace whichrank::host {
namespace {

// The first processor is enough, and each further one costs an interrupt.
constexpr std::size_t kFirstProcessorBytes = 4096;

bool is_virtual_machine(const HostFs& tree, const std::string& cpuinfo) {
  const std::string flags = value_of(cpuinfo, "flags") + " ";
  if (flags.find(" hypervisor ") != std::string::npos || !tree.text("/sys/hypervisor/type").empty()) return true;

  // Arm has no such flag.
  const std::string maker =
      tree.text("/sys/class/dmi/id/sys_vendor") + " " + tree.text("/sys/class/dmi/id/product_name");
  if (maker.find("metal") != std::string::npos) return false;
  constexpr auto kHypervisors =
      std::to_array<std::string_view>({"QEMU", "KVM", "VMware", "Xen", "VirtualBox", "Virtual Machine", "OpenStack",
                                       "Google Compute Engine", "Amazon EC2", "Cloud Hypervisor", "KubeVirt"});
  return std::ranges::any_of(kHypervisors, [&](auto name) { return maker.find(name) != std::string::npos; });
}

std::string iommu_mode(const HostFs& tree, const std::vector<PciDevice>& devices) {
  std::string mode;
  for (const PciDevice& device : devices) {
    if (device.is_bridge()) continue;
    if (device.iommu.starts_with("DMA")) return "translated";
    if (device.iommu == "identity") mode = "passthrough";
  }
  if (!mode.empty() || !tree.exists("/sys/kernel/iommu_groups")) return mode;
  const std::vector<std::string> groups = tree.list("/sys/kernel/iommu_groups");
  if (groups.empty()) return "off";
  const std::string type = tree.text("/sys/kernel/iommu_groups/" + groups.front() + "/type");
  if (type.starts_with("DMA")) return "translated";
  return type == "identity" ? "passthrough" : "";
}

}  // namespace

NodeFacts read_node_facts(const std::string& root) { return read_node_facts(HostFs(root)); }

NodeFacts read_node_facts(const HostFs& tree) {
  const std::string cpuinfo = tree.text("/proc/cpuinfo", kFirstProcessorBytes);
  NodeFacts facts{.boot_id = tree.text("/proc/sys/kernel/random/boot_id"),
                  .kernel_release = tree.text("/proc/sys/kernel/osrelease"),
                  .virtual_machine = is_virtual_machine(tree, cpuinfo),
                  .arm_cpu = value_of(cpuinfo, "Features").find("asimd") != std::string::npos,
                  .amd_cpu = value_of(cpuinfo, "vendor_id").ends_with("AuthenticAMD")};
  if (const double uptime = std::strtod(tree.text("/proc/uptime").c_str(), nullptr); uptime > 0) facts.uptime = uptime;
  read_rdma_ports(tree, facts);
  read_pci(tree, facts);
  read_amd_gpus(tree, facts);
  read_modules(tree, facts);
  read_kernel_log(tree, facts);
  facts.iommu_mode = iommu_mode(tree, facts.pci);
  return facts;
}

}  // namespace whichrank::host
