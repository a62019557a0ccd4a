#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/json.h"

// Throughout, an empty string or a negative number means "could not be read".

namespace whichrank {

inline constexpr int kNvidiaVendor = 0x10DE;
inline constexpr int kAmdVendor = 0x1002;

struct PciLink {
  double speed = -1;  // GT/s
  double max_speed = -1;
  int width = -1;
  int max_width = -1;
};

// A bridge, a GPU, an NVSwitch or a network card.
struct PciDevice {
  std::string address;
  std::vector<std::string> bridges;  // above it, the root port first
  int vendor = -1;
  int device = -1;
  int class_code = -1;
  std::string driver;
  std::string model;
  std::string physical_function;  // its address, if this is a virtual function
  int numa_node = -1;
  bool config_read = false;  // all 4096 bytes: nothing less shows that ACS is absent
  int acs_control = -1;      // negative after a whole read: it has no ACS
  bool ats_enabled = false;
  bool unresponsive = false;  // its configuration space reads as all ones
  PciLink link;
  std::string iommu;  // the type of its IOMMU group: DMA, DMA-FQ or identity

  // What amdgpu adds.
  bool xgmi_known = false;
  std::vector<std::string> xgmi_peers;
  std::int64_t uncorrected_errors = -1;
  std::int64_t pages_awaiting_retirement = -1;
  std::int64_t pages_not_retired = -1;

  bool is_bridge() const { return class_code >> 8 == 0x0604; }
  bool is_gpu() const;
  bool is_nvswitch() const { return vendor == kNvidiaVendor && class_code >> 8 == 0x0680; }
  // The kernel's own test: request redirect, completion redirect or egress control.
  bool redirects() const { return acs_control > 0 && (acs_control & 0x2C) != 0; }
  bool is_passed_through() const { return driver.find("vfio") != std::string::npos || driver == "pci-stub"; }
};

struct KernelModule {
  std::string name;
  std::string version;
  std::string taint;
  std::string state;         // "live" once it has started
  std::string installed;     // its file according to modules.dep, which may not be the one that is loaded
  bool proprietary = false;  // known to be NVIDIA's closed module
};

struct DkmsModule {
  std::string name;
  std::string version;
  bool built = false;  // for the running kernel
};

struct Gid {
  int index = 0;
  std::string value;
  std::string type;
  std::string interface;
};

struct RdmaPort {
  std::string device;
  int number = 1;
  std::string pci_address;
  std::string driver;
  std::string verbs_node;  // such as uverbs0
  bool iwarp = false;
  bool management = false;  // it manages a subnet or NVSwitches, and carries no job's data
  std::string state;        // such as ACTIVE
  std::string physical_state;
  std::string link_layer;
  std::string rate;
  std::string interface;
  bool gids_read = false;
  std::vector<Gid> gids;       // of a RoCE port: the entries in use
  std::string infiniband_gid;  // GID 0, which starts with the subnet's prefix
  std::map<std::string, std::int64_t> counters;

  std::string name() const { return device + ":" + std::to_string(number); }
  bool active() const { return state.starts_with("ACTIVE"); }
  bool down() const { return !state.empty() && !active(); }
  double gigabits() const;  // of `rate`; 0 if that could not be read
  bool is_efa() const { return driver == "efa"; }
  bool is_roce() const { return link_layer == "Ethernet" && !iwarp; }
};

struct KernelLine {
  double seconds_since_boot = 0;
  std::string text;
};

// What sysfs and the kernel log say about a node, whatever job runs on it.
struct NodeFacts {
  std::string boot_id;
  std::string kernel_release;
  double uptime = -1;
  bool virtual_machine = false;
  bool arm_cpu = false;
  bool amd_cpu = false;
  bool pci_read = false;
  std::vector<PciDevice> pci;
  bool modules_read = false;
  std::vector<KernelModule> modules;  // the GPU and RDMA modules that are loaded
  std::vector<DkmsModule> dkms;
  std::vector<RdmaPort> rdma_ports;
  std::string iommu_mode;  // translated, passthrough or off
  bool kernel_log_read = false;
  std::vector<KernelLine> kernel_log;  // GPU faults and out-of-memory lines, oldest first

  const PciDevice* find_pci(std::string_view address) const;
  const KernelModule* find_module(std::string_view name) const;
};

Json to_json(const NodeFacts& facts);

// Never throws. Missing keys, and all keys if one has the wrong type, read as "could not be read".
NodeFacts node_facts_from_json(const Json& json);

}  // namespace whichrank
