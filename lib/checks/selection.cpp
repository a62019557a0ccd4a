#include "lib/checks/selection.h"

#include <strings.h>

#include <algorithm>

#include "lib/checks/finding_builder.h"
#include "lib/fabric/pairing.h"

namespace whichrank::checks {
namespace {

bool can_open(const PodFacts& pod, const RdmaPort& port) {
  return std::ranges::count(pod.rdma_devices, port.device) > 0;
}

// A dual-port card is often cabled on one port only.
bool has_active_port(const NodeFacts& node, const std::string& device) {
  return std::ranges::any_of(node.rdma_ports,
                             [&](const RdmaPort& port) { return port.device == device && port.active(); });
}

// The SR-IOV device plugin lists the addresses that it allocates.
bool was_announced(const PodFacts& pod, const RdmaPort& port) {
  return !port.pci_address.empty() && std::ranges::any_of(pod.settings, [&](const auto& variable) {
    return variable.first.starts_with("PCIDEVICE_") && variable.second.find(port.pci_address) != std::string::npos;
  });
}

// A device that has no verbs node can be opened by nobody, so it shows no allocation.
bool was_given(const NodeFacts& node, const PodFacts& pod, const RdmaPort& port) {
  return can_open(pod, port) && std::ranges::any_of(node.rdma_ports, [&](const RdmaPort& other) {
           return other.driver == port.driver && !other.verbs_node.empty() && !other.management &&
                  !can_open(pod, other);
         });
}

// The shared device plugin hands over cabled and uncabled ports alike. Only a virtual function is the pod's own.
bool was_allocated(const NodeFacts& node, const PodFacts& pod, const RdmaPort& port) {
  const PciDevice* device = node.find_pci(port.pci_address);
  const bool is_virtual_function = device != nullptr && !device->physical_function.empty();
  return was_announced(pod, port) || (is_virtual_function && was_given(node, pod, port));
}

// UCX takes exact names, of RDMA ports (with a colon) and of network interfaces.
NameFilter ucx_filter(const PodFacts& pod) {
  const std::string text = setting(pod, "UCX_NET_DEVICES");
  NameFilter filter(text == "all" ? "" : text);
  filter.exact = true;
  return filter;
}

bool names(const NameFilter& filter, const NodeFacts& node, const RdmaPort& port) {
  return !filter.exclude && std::ranges::any_of(filter.entries, [&](const NameFilter::Entry& entry) {
    return entry.name == port.device &&
           (entry.port == port.number || (entry.port < 0 && (port.active() || !has_active_port(node, port.device))));
  });
}

// mlx5_3 and rxe0 are devices; mlx5, mlx5_ and rocep are families.
bool looks_like_a_device(const std::string& name) {
  return !name.empty() && name.back() >= '0' && name.back() <= '9' && name != "mlx4" && name != "mlx5" &&
         name != "hfi1";
}

void add_missing(const NameFilter& filter, const NodeFacts& node, bool needs_port, PortSelection& selection) {
  if (filter.exclude) return;
  for (const NameFilter::Entry& entry : filter.entries) {
    if (needs_port ? entry.port < 0 : !looks_like_a_device(entry.name)) continue;
    const auto matches = [&](const RdmaPort& port) { return filter.matches(entry, port.device, port.number); };
    if (std::ranges::none_of(node.rdma_ports, matches)) {
      selection.missing.push_back(entry.port < 0 ? entry.name : fmt::format("{}:{}", entry.name, entry.port));
    }
  }
}

// NCCL_IB_ADDR_RANGE, such as 10.1.0.0/16. NCCL ignores one that is malformed, or of the other address family.
bool is_in_address_range(const Gid& gid, const PodFacts& pod, bool wants_ipv4) {
  const std::vector<std::string> parts = split(setting(pod, "NCCL_IB_ADDR_RANGE"), '/');
  if (parts.size() != 2 || (parts[0].find(':') == std::string::npos) != wants_ipv4) return true;
  const std::string first = wants_ipv4 ? "::ffff:" + parts[0] : parts[0];
  const std::int64_t bits = parse_int(parts[1]).value_or(0);
  const int prefix = wants_ipv4 ? fabric::kIpv4PrefixBits : 0;
  const bool is_address = fabric::common_bits(first, first) > 0;
  if (!is_address || bits <= 0 || bits > fabric::kGidBits - prefix) return true;
  return fabric::common_bits(first, gid.value) >= prefix + bits;
}

}  // namespace

NameFilter::NameFilter(std::string_view text) {
  exclude = text.starts_with('^');
  text.remove_prefix(exclude ? 1 : 0);
  exact = text.starts_with('=');
  text.remove_prefix(exact ? 1 : 0);
  for (const std::string& item : split(text, ',')) {
    const std::size_t colon = std::min(item.find(':'), item.size());
    const std::string rest = item.substr(std::min(colon + 1, item.size()));
    if (colon == 0) continue;
    entries.push_back(
        {item.substr(0, colon), static_cast<int>(parse_int(rest.substr(0, rest.find(':'))).value_or(-1))});
  }
}

bool NameFilter::matches(const Entry& entry, std::string_view name, int port) const {
  return (exact ? name == entry.name : name.starts_with(entry.name)) &&
         (entry.port < 0 || port < 0 || entry.port == port);
}

bool NameFilter::selects(std::string_view name, int port) const {
  if (entries.empty()) return true;
  return std::ranges::any_of(entries, [&](const Entry& entry) { return matches(entry, name, port); }) != exclude;
}

bool selects_network(const PodFacts& pod, const std::string& name) {
  return ::strcasecmp(setting(pod, "NCCL_NET").c_str(), name.c_str()) == 0;
}

std::string rdma_disabled_by(const PodFacts& pod) {
  if (parse_int(setting(pod, "NCCL_IB_DISABLE")).value_or(0) != 0) return "NCCL_IB_DISABLE";
  return selects_network(pod, "Socket") ? "NCCL_NET=Socket" : "";
}

PortSelection select_ports(const NodeFacts& node, const PodFacts& pod) {
  PortSelection selection;
  if (!rdma_disabled_by(pod).empty()) return selection;
  const NameFilter nccl(setting(pod, "NCCL_IB_HCA"));
  const NameFilter ucx = ucx_filter(pod);
  // UCX_NET_DEVICES=eth0 says nothing of what NCCL will use.
  const bool ucx_chooses = std::ranges::any_of(ucx.entries, [](const auto& entry) { return entry.port >= 0; });
  for (const RdmaPort& port : node.rdma_ports) {
    const bool by_nccl =
        (nccl.selects(port.device, port.number) || port.is_efa()) && (!nccl.entries.empty() || !ucx_chooses);
    const bool by_ucx = ucx_chooses && ucx.selects(port.device, port.number) && (!ucx.exclude || nccl.entries.empty());
    if (port.management || (!by_nccl && !by_ucx)) continue;
    SelectedPort selected{.port = &port, .can_open = can_open(pod, port), .given = was_given(node, pod, port)};
    if (names(nccl, node, port)) {
      selected.required_by = "NCCL_IB_HCA names it";
    } else if (names(ucx, node, port)) {
      selected.required_by = "UCX_NET_DEVICES names it";
    } else if (was_allocated(node, pod, port) && (port.active() || !has_active_port(node, port.device))) {
      selected.required_by = "it was allocated to this pod";
    }
    const bool asked_for_family = !nccl.entries.empty() && !nccl.exclude && pod.rdma_devices.empty();
    if (selected.can_open || !selected.required_by.empty() || asked_for_family) selection.ports.push_back(selected);
  }
  // One list often serves pods with different allocations, and NCCL never sees a device that it cannot open.
  if (std::ranges::any_of(selection.ports, &SelectedPort::can_open)) {
    std::erase_if(selection.ports, [&](const SelectedPort& selected) {
      return !selected.can_open && !was_allocated(node, pod, *selected.port);
    });
  }
  add_missing(nccl, node, false, selection);
  add_missing(ucx, node, true, selection);
  return selection;
}

std::vector<const RdmaPort*> usable_ports(const NodeFacts& node, const PodFacts& pod) {
  std::vector<const RdmaPort*> ports;
  for (const SelectedPort& selected : select_ports(node, pod).ports) {
    if (selected.can_open && selected.port->active()) ports.push_back(selected.port);
  }
  return ports;
}

std::string gid_index_variable(const PodFacts& pod) {
  for (const char* name : {"NCCL_IB_GID_INDEX", "UCX_IB_GID_INDEX"}) {
    if (parse_int(setting(pod, name)).value_or(-1) >= 0) return name;
  }
  return "";
}

bool is_link_local(const Gid& gid) { return gid.value.starts_with("fe80:"); }

bool is_ours(const Gid& gid, const PodFacts& pod) {
  return gid.interface.empty() || pod.interfaces.empty() ||
         std::ranges::count(pod.interfaces, gid.interface, &NetworkInterface::name) > 0;
}

const Gid* gid_in_force(const RdmaPort& port, const PodFacts& pod) {
  if (const std::string variable = gid_index_variable(pod); !variable.empty()) {
    const auto found = std::ranges::find(port.gids, *parse_int(setting(pod, variable)), &Gid::index);
    return found == port.gids.end() ? nullptr : &*found;
  }
  const bool wants_ipv4 = setting(pod, "NCCL_IB_ADDR_FAMILY") != "AF_INET6";
  const bool wants_v2 = setting(pod, "NCCL_IB_ROCE_VERSION_NUM") != "1";
  const auto merit = [&](const Gid& gid) {
    const bool fits =
        !is_link_local(gid) && fabric::is_ipv4(gid.value) == wants_ipv4 && is_in_address_range(gid, pod, wants_ipv4);
    return std::tuple(is_ours(gid, pod), fits, fits && (gid.type == "RoCE v2") == wants_v2);
  };
  return port.gids.empty() ? nullptr : &*std::ranges::max_element(port.gids, {}, merit);
}

std::vector<std::string> bridges_between(const PciDevice& a, const PciDevice& b) {
  const auto [below_a, below_b] = std::ranges::mismatch(a.bridges, b.bridges);
  // Sharing a root port alone, or being functions of one device, crosses no switch.
  if (below_a - a.bridges.begin() < 1 || (below_a == a.bridges.end() && below_b == b.bridges.end())) return {};
  std::vector<std::string> bridges(below_a - (below_a - a.bridges.begin() > 1 ? 1 : 0), a.bridges.end());
  bridges.insert(bridges.end(), below_b, b.bridges.end());
  return bridges;
}

}  // namespace whichrank::checks
