#include <fmt/core.h>

#include <algorithm>

#include "lib/base/text.h"
#include "lib/host/node/host_fs.h"
#include "lib/host/node/node_facts.h"

namespace whichrank::host {
namespace {

struct KfdNode {
  std::string number;
  std::string address;
  std::string hive;
  std::vector<std::string> xgmi_links;  // the numbers of the nodes at their other ends
};

// A GPU outside this container's device cgroup cannot be read, and is left out.
std::vector<KfdNode> read_kfd_nodes(const HostFs& tree) {
  constexpr std::string_view kXgmiLink = "11";
  const std::string nodes = "/sys/class/kfd/kfd/topology/nodes/";
  std::vector<KfdNode> found;
  for (const std::string& number : tree.list(nodes)) {
    const std::string properties = tree.text(nodes + number + "/properties");
    const std::int64_t location = parse_int(value_of(properties, "location_id ")).value_or(0);
    if (location <= 0) continue;
    const std::int64_t domain = parse_int(value_of(properties, "domain ")).value_or(0);
    KfdNode node{
        .number = number,
        .address = fmt::format("{:04x}:{:02x}:{:02x}.{}", domain, location >> 8, location >> 3 & 31, location & 7),
        .hive = value_of(properties, "hive_id ")};
    for (const std::string& link : tree.list(nodes + number + "/io_links")) {
      const std::string ends = tree.text(fmt::format("{}{}/io_links/{}/properties", nodes, number, link));
      if (value_of(ends, "type ") == kXgmiLink) node.xgmi_links.push_back(value_of(ends, "node_to "));
    }
    found.push_back(std::move(node));
  }
  return found;
}

void read_errors(const HostFs& tree, PciDevice& gpu) {
  constexpr std::int64_t kMostErrors = 1 << 30;  // so that the sum cannot overflow
  const std::string ras = "/sys/bus/pci/devices/" + gpu.address + "/ras/";
  for (const std::string& file : tree.list(ras)) {
    // A driver with ACA on, the default for MI300, writes aca_BLOCK in place of BLOCK_err_count.
    if (!file.ends_with("_err_count") && !file.starts_with("aca_")) continue;
    if (const auto count = parse_int(value_of(tree.text(ras + file), "ue:"))) {
      gpu.uncorrected_errors =
          std::max<std::int64_t>(gpu.uncorrected_errors, 0) + std::clamp<std::int64_t>(*count, 0, kMostErrors);
    }
  }
  if (!tree.exists(ras + "gpu_vram_bad_pages")) return;
  // A line is "page : size : flag", the flag being R (retired), P (pending) or F (could not be retired).
  const std::vector<std::string> pages = split(tree.text(ras + "gpu_vram_bad_pages", 1 << 20), '\n');
  const auto flagged = [&](char flag) {
    return std::ranges::count_if(pages, [&](const std::string& page) { return page.back() == flag; });
  };
  gpu.pages_awaiting_retirement = flagged('P');
  gpu.pages_not_retired = flagged('F');
}

}  // namespace

void read_amd_gpus(const HostFs& tree, NodeFacts& facts) {
  std::vector<KfdNode> nodes = read_kfd_nodes(tree);
  for (PciDevice& gpu : facts.pci) {
    if (!gpu.is_gpu() || gpu.vendor != kAmdVendor) continue;
    read_errors(tree, gpu);
    const std::string hive = tree.text("/sys/bus/pci/devices/" + gpu.address + "/xgmi_hive_info/xgmi_hive_id");
    if (!hive.empty() && std::ranges::count(nodes, gpu.address, &KfdNode::address) == 0) {
      nodes.push_back({.address = gpu.address, .hive = hive});
    }
  }
  for (PciDevice& gpu : facts.pci) {
    const auto self = std::ranges::find(nodes, gpu.address, &KfdNode::address);
    if (self == nodes.end()) continue;
    gpu.xgmi_known = true;
    for (const KfdNode& other : nodes) {
      const bool same_hive = !self->hive.empty() && self->hive != "0" && self->hive == other.hive;
      const bool linked = std::ranges::count(self->xgmi_links, other.number) > 0;
      if (other.address != gpu.address && (same_hive || linked)) gpu.xgmi_peers.push_back(other.address);
    }
  }
}

}  // namespace whichrank::host
