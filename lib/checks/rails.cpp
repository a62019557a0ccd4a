#include "lib/checks/rails.h"

#include <algorithm>
#include <set>

#include "lib/checks/finding_builder.h"
#include "lib/checks/selection.h"

namespace whichrank::checks {
namespace {

std::string without_function(const std::string& address) { return address.substr(0, address.rfind('.')); }

bool is_virtual_function(const PciDevice* device) { return device != nullptr && !device->physical_function.empty(); }

// GT/s over all lanes; 0 if it is not known.
double pcie_capacity(const PciDevice* device) {
  if (device == nullptr || device->link.max_speed <= 0 || device->link.max_width <= 0) return 0;
  return device->link.max_speed * device->link.max_width;
}

bool shares_switch(const PciDevice* gpu, const PciDevice* card) {
  return gpu != nullptr && card != nullptr && !bridges_between(*gpu, *card).empty();
}

}  // namespace

Rails::Rails(const NodeFacts& node) {
  std::map<std::string, int> ports_on_card;
  for (const RdmaPort& port : node.rdma_ports) {
    Entry& entry = entries_.emplace_back(Entry{.port = &port, .device = node.find_pci(port.pci_address)});
    const bool is_virtual = is_virtual_function(entry.device);
    const std::string& address = is_virtual ? entry.device->physical_function : port.pci_address;
    entry.card = address.empty() ? port.device : without_function(address);
    entry.position = fmt::format("{}/{}", port.pci_address.substr(port.pci_address.rfind(':') + 1), port.number);
    if (!is_virtual && !port.management) ++ports_on_card[entry.card];
  }
  std::map<std::string, std::vector<double>> rates;
  for (Entry& entry : entries_) {
    const RdmaPort& port = *entry.port;
    const int chip = entry.device != nullptr ? entry.device->device : -1;
    entry.kind =
        fmt::format("{} {} {} {} {}", port.driver, chip, port.link_layer, ports_on_card[entry.card], port.management);
    if (port.active()) rates[entry.kind].push_back(port.gigabits());
  }
  for (Entry& entry : entries_) {
    entry.kind_in_use = rates.contains(entry.kind);
    if (entry.kind_in_use) entry.usual_rate = median(rates.at(entry.kind));
  }
}

const Rails::Entry& Rails::entry_of(const RdmaPort& port) const {
  return *std::ranges::find(entries_, &port, &Entry::port);
}

double Rails::usual_rate(const RdmaPort& port) const { return entry_of(port).usual_rate; }

bool Rails::is_faster(const Entry& a, const Entry& b) {
  if (a.usual_rate > 0 && b.usual_rate > 0) return a.usual_rate > b.usual_rate;
  return pcie_capacity(b.device) > 0 && pcie_capacity(a.device) > pcie_capacity(b.device);
}

bool Rails::is_better(const PciDevice* gpu, const Entry& a, const Entry& b) {
  // A slower kind of card that is down throughout the node is unused, however near it is.
  if (a.kind_in_use && !b.kind_in_use && is_faster(a, b)) return true;
  if (b.kind_in_use && !a.kind_in_use && is_faster(b, a)) return false;

  const bool a_is_near = shares_switch(gpu, a.device);
  if (a_is_near != shares_switch(gpu, b.device)) return a_is_near;
  if (is_faster(a, b) || is_faster(b, a)) return is_faster(a, b);

  // Of two equals, the kind that is in use wins. But InfiniBand beside Ethernet is the compute fabric, even when down.
  const bool b_is_compute_fabric = b.port->link_layer == "InfiniBand" && a.port->link_layer != "InfiniBand";
  return a.kind_in_use && !b.kind_in_use && !b_is_compute_fabric;
}

Ports Rails::best(const std::vector<const PciDevice*>& gpus, const Ports& candidates) const {
  std::vector<const Entry*> entries;
  entries.reserve(candidates.size());
  for (const RdmaPort* port : candidates) entries.push_back(&entry_of(*port));
  Ports chosen;
  for (const Entry* entry : entries) {
    const auto is_best_for = [&](const PciDevice* gpu) {
      return std::ranges::none_of(entries, [&](const Entry* other) { return is_better(gpu, *other, *entry); });
    };
    if (gpus.empty() ? is_best_for(nullptr) : std::ranges::any_of(gpus, is_best_for)) chosen.push_back(entry->port);
  }
  return chosen;
}

bool Rails::should_be_up(const RdmaPort& port) const {
  const Entry& own = entry_of(port);
  bool own_card_is_up = false;
  std::set<std::string> live_siblings;
  std::size_t up_at_this_position = 0;
  for (const Entry& other : entries_) {
    if (!other.port->active() || other.port->management) continue;
    own_card_is_up |= other.card == own.card;
    if (other.card == own.card || other.kind != own.kind) continue;
    live_siblings.insert(other.card);
    if (other.position == own.position) ++up_at_this_position;
  }
  if (own_card_is_up) return 2 * up_at_this_position > live_siblings.size();
  // Of a card that is all down, name only the ports that its siblings use.
  const bool siblings_use_another = std::ranges::any_of(entries_, [&](const Entry& other) {
    return other.port->active() && other.kind == own.kind && std::ranges::any_of(entries_, [&](const Entry& twin) {
             return twin.card == own.card && twin.position == other.position;
           });
  });
  return up_at_this_position > 0 || !siblings_use_another;
}

bool was_set_up(const RdmaPort& port) {
  const bool is_software = port.pci_address.empty();  // Soft-RoCE exists only where an administrator has added it
  const bool has_address = !std::ranges::all_of(port.gids, is_link_local);
  const bool has_fallen = port.counters.contains("link_downed") && port.counters.at("link_downed") > 0;
  return is_software || has_address || has_fallen || port.physical_state == "LinkUp";
}

}  // namespace whichrank::checks
