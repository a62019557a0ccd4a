#include <algorithm>
#include <array>
#include <cctype>
#include <cstdlib>
#include <optional>

#include "lib/base/text.h"
#include "lib/host/node/host_fs.h"
#include "lib/host/node/node_facts.h"

namespace whichrank::host {
namespace {

constexpr int kConfigSize = 4096;
constexpr int kFirstExtendedCapability = 0x100;
constexpr std::uint32_t kAcsCapability = 0x000D;
constexpr std::uint32_t kAtsCapability = 0x000F;
constexpr std::uint32_t kAllOnes = 0xFFFFFFFF;

// Reads single words, because each one is a bus transaction and, in a guest, a trap.
class ConfigSpace {
 public:
  explicit ConfigSpace(Descriptor file) : file_(std::move(file)) {}

  std::optional<std::uint32_t> word(int offset) {
    std::array<unsigned char, 4> bytes{};
    if (::pread(file_.get(), bytes.data(), bytes.size(), offset) != 4) return std::nullopt;
    seen_.resize(std::max<std::size_t>(seen_.size(), offset + 4));
    std::ranges::copy(bytes, seen_.begin() + offset);
    return bytes[0] | bytes[1] << 8U | bytes[2] << 16U | static_cast<std::uint32_t>(bytes[3]) << 24U;
  }

  // Zeros stand for the words that were not read, among them the serial number.
  const std::string& seen() const { return seen_; }

 private:
  Descriptor file_;
  std::string seen_;
};

void read_capabilities(ConfigSpace& config, PciDevice& device) {
  // The command and status words, because a virtual function's vendor and device words are always all ones.
  device.unresponsive = config.word(0) == kAllOnes && config.word(4) == kAllOnes;
  // Without privilege the file ends, with no error, after 64 bytes.
  device.config_read = !device.unresponsive && config.word(kConfigSize - 4).has_value();
  if (!device.config_read) return;
  int offset = kFirstExtendedCapability;
  for (int left = kConfigSize / 8; left > 0 && offset >= kFirstExtendedCapability; --left) {
    const std::uint32_t header = config.word(offset).value_or(0);
    if (header == 0 || header == kAllOnes) return;
    const std::uint32_t id = header & 0xFFFFU;
    if (id == kAcsCapability || id == kAtsCapability) {
      const std::uint32_t control = config.word(offset + 4).value_or(0) >> 16U;
      if (id == kAcsCapability) device.acs_control = static_cast<int>(control);
      if (id == kAtsCapability) device.ats_enabled = (control & 0x8000U) != 0;
    }
    offset = static_cast<int>(header >> 20U & ~3U);
  }
}

}  // namespace

std::vector<std::string> bridges_above(const HostFs& tree, const std::string& address) {
  std::vector<std::string> bridges = split(tree.resolve("/sys/bus/pci/devices/" + address), '/');
  std::erase_if(bridges, [](const std::string& part) { return !is_pci_address(part); });
  if (!bridges.empty()) bridges.pop_back();
  return bridges;
}

bool is_pci_address(std::string_view text) {
  const std::size_t size = text.size();
  return size >= 12 && text[size - 2] == '.' && text[size - 5] == ':' && text[size - 8] == ':' &&
         std::ranges::all_of(text, [](unsigned char c) { return std::isxdigit(c) != 0 || c == ':' || c == '.'; });
}

PciLink read_pci_link(const HostFs& tree, const std::string& address) {
  const std::string folder = "/sys/bus/pci/devices/" + address;
  const auto speed = [&](const char* file) {
    const double value = std::strtod(tree.text(folder + file).c_str(), nullptr);
    return value > 0 && value < 1e4 ? value : -1;
  };
  const auto width = [&](const char* file) {
    const std::int64_t lanes = tree.number(folder + file);
    return lanes > 0 && lanes <= 32 ? static_cast<int>(lanes) : -1;  // 0, 63 and 255 stand for "no link of its own"
  };
  return {.speed = speed("/current_link_speed"),
          .max_speed = speed("/max_link_speed"),
          .width = width("/current_link_width"),
          .max_width = width("/max_link_width")};
}

void read_pci(const HostFs& tree, NodeFacts& facts) {
  constexpr int kNetworkClass = 0x02;
  facts.pci_read = tree.exists("/sys/bus/pci/devices");
  for (const std::string& address : tree.list("/sys/bus/pci/devices")) {
    if (!is_pci_address(address)) continue;
    const std::string folder = "/sys/bus/pci/devices/" + address;
    PciDevice device{.address = address, .class_code = static_cast<int>(tree.number(folder + "/class"))};
    device.vendor = static_cast<int>(tree.number(folder + "/vendor"));
    const bool serves_rdma = std::ranges::count(facts.rdma_ports, address, &RdmaPort::pci_address) > 0;
    const bool unidentified = device.class_code < 0 || device.vendor < 0;
    const bool is_network_card = device.class_code >> 16 == kNetworkClass || serves_rdma;
    if (!device.is_bridge() && !device.is_gpu() && !device.is_nvswitch() && !is_network_card && !unidentified) continue;
    device.device = static_cast<int>(tree.number(folder + "/device"));
    device.bridges = bridges_above(tree, address);
    device.driver = tree.link_name(folder + "/driver");
    // A virtual function uses the link of its card.
    device.physical_function = tree.link_name(folder + "/physfn");
    device.link = read_pci_link(tree, device.physical_function.empty() ? address : device.physical_function);
    if (!device.is_bridge()) {
      device.iommu = tree.text(folder + "/iommu_group/type");
      device.numa_node = static_cast<int>(tree.number(folder + "/numa_node"));
    }
    if (device.is_gpu()) device.model = tree.text(folder + "/product_name");

    ConfigSpace config(tree.open(folder + "/config"));
    read_capabilities(config, device);
    tree.record(folder + "/config", config.seen());
    facts.pci.push_back(std::move(device));
  }
}

}  // namespace whichrank::host
