#include <algorithm>
#include <array>
#include <cctype>

#include "lib/base/text.h"
#include "lib/host/node/host_fs.h"
#include "lib/host/node/node_facts.h"

namespace whichrank::host {
namespace {

// Those that tell of a bad link or of failed work. Each costs a call to the card's firmware.
constexpr auto kCounters = std::to_array<const char*>(
    {"counters/link_downed", "counters/link_error_recovery", "counters/symbol_error", "counters/port_rcv_errors",
     "counters/port_xmit_discards", "counters/port_xmit_wait", "hw_counters/req_transport_retries_exceeded",
     "hw_counters/local_ack_timeout_err", "hw_counters/packet_seq_err", "hw_counters/out_of_buffer",
     "hw_counters/np_cnp_sent", "hw_counters/rx_drops", "hw_counters/unresponsive_remote_events"});

// "4: ACTIVE" gives "ACTIVE".
std::string after_number(const std::string& text) {
  const std::size_t colon = text.find(": ");
  return colon == std::string::npos ? "" : text.substr(colon + 2);
}

// A state that is cut short must not read as "not active".
std::string port_state(const std::string& text) {
  constexpr auto kStates = std::to_array<std::string_view>({"NOP", "DOWN", "INIT", "ARMED", "ACTIVE", "ACTIVE_DEFER"});
  const std::string state = after_number(text);
  return std::ranges::count(kStates, state) > 0 ? state : "";
}

void read_gids(const HostFs& tree, const std::string& folder, RdmaPort& port) {
  constexpr std::size_t kGidLength = 39;
  for (const std::string& entry : tree.list(folder + "/gids")) {
    const auto index = parse_int(entry);
    const std::string value = tree.text(folder + "/gids/" + entry);
    if (!index || value.size() != kGidLength) continue;
    port.gids_read = true;
    // Unused entries are zeros, on some kernels behind the link-local prefix.
    if (value.find_first_not_of("0:", value.starts_with("fe80") ? 4 : 0) == std::string::npos) continue;
    port.gids.push_back({.index = static_cast<int>(*index),
                         .value = value,
                         .type = tree.text(folder + "/gid_attrs/types/" + entry),
                         .interface = tree.text(folder + "/gid_attrs/ndevs/" + entry)});
  }
}

std::string interface_of(const HostFs& tree, const std::string& device_folder, const RdmaPort& port) {
  if (!port.gids.empty() && !port.gids.front().interface.empty()) return port.gids.front().interface;
  if (std::string parent = tree.text(device_folder + "/parent"); !parent.empty()) return parent;
  const std::vector<std::string> interfaces = tree.list(device_folder + "/device/net");
  if (interfaces.size() != 1 || !tree.exists(device_folder + "/device/net/" + interfaces.front())) return "";
  return interfaces.front();
}

// XDR cards add an smiN device, which has no verbs node. HGX B200 and B300 boards reach their NVSwitches through a
// ConnectX bridge, whose ports look like active InfiniBand ones.
bool is_management_device(const HostFs& tree, const std::string& folder, const RdmaPort& device) {
  constexpr auto kNvlinkBridgeBoards = std::to_array<std::string_view>({"MT_0000001121", "NVD0000000079"});
  if (device.device.starts_with("smi") && device.verbs_node.empty()) return true;
  return std::ranges::count(kNvlinkBridgeBoards, tree.text(folder + "/board_id")) > 0;
}

}  // namespace

void read_rdma_ports(const HostFs& tree, NodeFacts& facts) {
  std::map<std::string, std::string> verbs_nodes;
  for (const std::string& node : tree.list("/sys/class/infiniband_verbs")) {
    verbs_nodes[tree.text("/sys/class/infiniband_verbs/" + node + "/ibdev")] = node;
  }
  for (const std::string& name : tree.list("/sys/class/infiniband")) {
    const std::string folder = "/sys/class/infiniband/" + name;
    RdmaPort device{.device = name,
                    .driver = tree.link_name(folder + "/device/driver"),
                    .verbs_node = verbs_nodes[name],
                    .iwarp = after_number(tree.text(folder + "/node_type")) == "RNIC"};
    device.management = is_management_device(tree, folder, device);
    for (const std::string& part : split(tree.resolve(folder + "/device"), '/')) {
      if (is_pci_address(part)) device.pci_address = part;
    }
    const std::vector<std::string> numbers = tree.list(folder + "/ports");
    if (numbers.empty()) facts.rdma_ports.push_back(device);  // with its state unknown
    for (const std::string& number : numbers) {
      const std::string at = folder + "/ports/" + number;
      RdmaPort port = device;
      port.number = static_cast<int>(parse_int(number).value_or(1));
      port.state = port_state(tree.text(at + "/state"));
      port.physical_state = after_number(tree.text(at + "/phys_state"));
      port.link_layer = tree.text(at + "/link_layer");
      port.rate = tree.text(at + "/rate");
      if (port.is_roce()) read_gids(tree, at, port);
      if (port.link_layer == "InfiniBand") port.infiniband_gid = tree.text(at + "/gids/0");
      port.interface = interface_of(tree, folder, port);
      for (const char* counter : kCounters) {
        if (const std::int64_t count = tree.number(at + "/" + counter); count >= 0)
          port.counters[last_part(counter)] = count;
      }
      facts.rdma_ports.push_back(std::move(port));
    }
  }
}

}  // namespace whichrank::host
