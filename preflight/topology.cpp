#include "preflight/topology.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "lib/base/text.h"

namespace whichrank::preflight {
namespace {

class Drawing {
 public:
  Drawing(const NodeFacts& node, bool colour) : node_(node), colour_(colour) {
    const auto matters = [&](const PciDevice& device) { return device.is_gpu() || !ports_of(device.address).empty(); };
    const bool any_matters = std::ranges::any_of(node.pci, matters);
    for (const PciDevice& device : node.pci) {
      if (any_matters && !matters(device)) continue;
      std::string parent;
      for (const std::string& bridge : device.bridges) below_[std::exchange(parent, bridge)].insert(bridge);
      below_[parent].insert(device.address);
    }
  }

  std::string draw() {
    text_ = fmt::format("{}, IOMMU {}\n", node_.virtual_machine ? "Virtual machine" : "Host",
                        node_.iommu_mode.empty() ? "not known" : printable(node_.iommu_mode));
    draw_below("", "", 0);
    if (below_.empty()) text_ += "No GPU, network card or bridge is on the PCI bus.\n";
    for (const RdmaPort& port : node_.rdma_ports) {
      if (node_.find_pci(port.pci_address) == nullptr) text_ += "Not on PCI: " + port_text(port) + "\n";
    }
    if (std::ranges::any_of(node_.pci,
                            [](const PciDevice& device) { return device.is_bridge() && !device.config_read; })) {
      text_ += "Reading ACS takes CAP_SYS_ADMIN: run this as root on the node.\n";
    }
    return text_;
  }

 private:
  std::string red(const std::string& text) const { return colour_ ? "\x1b[1;31m" + text + "\x1b[0m" : text; }

  std::string port_text(const RdmaPort& port) const {
    const std::string state = port.state.empty() ? "state not known" : printable(port.state);
    return printable(fmt::format("{} {} ", port.name(), port.is_roce() ? "RoCE" : port.link_layer)) +
           (port.down() ? red(state) : state);
  }

  std::string ports_of(const std::string& address) const {
    std::vector<std::string> ports;
    for (const RdmaPort& port : node_.rdma_ports) {
      if (port.pci_address == address) ports.push_back(port_text(port));
    }
    return join(ports, ", ");
  }

  std::string acs_text(const PciDevice& bridge) const {
    if (!bridge.config_read) return "ACS not known";
    if (bridge.acs_control < 0) return "no ACS";
    std::string word = fmt::format("ACS {:04x}", bridge.acs_control);
    if (!bridge.redirects()) return word;
    return bridge.bridges.empty() ? word + " redirects, above any switch" : red(word + " redirects");
  }

  std::string describe(const std::string& address, std::size_t depth) const {
    const PciDevice* device = node_.find_pci(address);
    if (device == nullptr) return "bridge";
    if (device->is_bridge())
      return (depth == 0 ? "root port  " : depth % 2 == 1 ? "switch  " : "switch port  ") + acs_text(*device);
    std::string text = ports_of(address);
    if (device->is_gpu()) {
      const std::string ids =
          fmt::format("{} {:04x}", device->vendor == kAmdVendor ? "AMD" : "NVIDIA", std::max(device->device, 0));
      text = printable(fmt::format("GPU  {} ({})", device->model.empty() ? ids : device->model,
                                   device->driver.empty() ? "no driver" : device->driver));
    } else {
      text = text.empty() ? "device" : "NIC  " + text;
    }
    const PciLink& link = device->link;
    if (link.width > 0)
      text += link.width < link.max_width ? "  " + red(fmt::format("x{} of x{}", link.width, link.max_width))
                                          : fmt::format("  x{}", link.width);
    if (link.speed > 0) text += fmt::format(" {:g} GT/s", link.speed);
    return text;
  }

  void draw_below(const std::string& parent, const std::string& margin, std::size_t depth) {
    constexpr std::size_t kDeepest = 32;
    const auto children = below_.find(parent);
    if (children == below_.end() || depth > kDeepest) return;
    for (const std::string& child : children->second) {
      const bool last = child == *children->second.rbegin();
      text_ += fmt::format("{}{} {}  {}\n", margin, last ? "└─" : "├─", printable(child), describe(child, depth));
      draw_below(child, margin + (last ? "   " : "│  "), depth + 1);
    }
  }

  const NodeFacts& node_;
  bool colour_;
  std::map<std::string, std::set<std::string>> below_;
  std::string text_;
};

}  // namespace

std::string draw_topology(const NodeFacts& node, bool colour) { return Drawing(node, colour).draw(); }

}  // namespace whichrank::preflight
