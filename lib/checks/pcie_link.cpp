#include <algorithm>
#include <set>

#include "lib/checks/gpus.h"
#include "lib/checks/traffic.h"

namespace whichrank::checks {
namespace {

struct Endpoint {
  std::string name;
  const PciDevice* device;
  double loaded_speed;  // negative if it was not seen under load
};

std::vector<Endpoint> endpoints_of(const Inputs& inputs) {
  std::vector<Endpoint> endpoints;
  for (const std::string& address : job_gpus(inputs)) {
    // An idle GPU slows its link to save power.
    const auto gpu = std::ranges::find(inputs.probes.gpus, address, &GpuInfo::address);
    const ProbeStep* load = gpu == inputs.probes.gpus.end() ? nullptr : inputs.probes.find(Task::link_load, gpu->index);
    const bool loaded = load != nullptr && load->ok() && load->figure("speed") > 0;
    endpoints.push_back({"GPU " + address, inputs.node.find_pci(address), loaded ? load->figure("speed") : -1});
  }
  for (const RdmaPort* port : ports_in_use(inputs)) {
    if (const PciDevice* card = inputs.node.find_pci(port->pci_address)) {
      endpoints.push_back({fmt::format("{} ({})", port->device, card->address), card, card->link.speed});
    }
  }
  return endpoints;
}

template <typename Number>
Number least_known(Number own, Number other) {
  return other > 0 ? std::min(own, other) : own;
}

// A link can do no more than the weaker of its two ends. False if it could not be read.
bool judge_link(const Inputs& inputs, const Thresholds& thresholds, const Endpoint& end, FindingBuilder& builder) {
  const PciDevice& device = *end.device;
  const PciDevice* port = device.bridges.empty() ? nullptr : inputs.node.find_pci(device.bridges.back());
  const bool in_guest = inputs.node.virtual_machine;
  const PciLink above = port != nullptr && !in_guest ? port->link : PciLink{};
  const int width = least_known(device.link.max_width, above.max_width);
  const double speed = least_known(device.link.max_speed, above.max_speed);
  if (device.link.width < 0 || width < 0) return false;
  builder.details["links"][device.address] = {
      {"width", device.link.width}, {"max_width", width}, {"speed", end.loaded_speed}, {"max_speed", speed}};

  std::vector<std::string> shortfalls;
  if (100.0 * device.link.width < thresholds.at("min_width_percent") * width) {
    shortfalls.push_back(fmt::format("x{} instead of x{}", device.link.width, width));
  }
  if (end.loaded_speed > 0 && 100 * end.loaded_speed < thresholds.at("min_speed_percent") * speed) {
    shortfalls.push_back(fmt::format("{:g} GT/s instead of {:g}", end.loaded_speed, speed));
  }
  if (shortfalls.empty()) return true;
  builder.add(
      {.status = in_guest ? Status::unknown : Status::warn,
       .summary = fmt::format("The PCIe link of {} runs at {}.{}", end.name, listed(shortfalls),
                              in_guest ? " A virtual machine cannot see what its slot allows." : ""),
       .next = fmt::format("On the node run `sudo lspci -vv -s {} | grep Lnk`, and reseat the card or its riser.",
                           shell_word(device.address))});
  return true;
}

}  // namespace

Finding judge_pcie_link(const Inputs& inputs, const Thresholds& thresholds) {
  const std::vector<Endpoint> endpoints = endpoints_of(inputs);
  if (endpoints.empty()) return skipped("This job has no GPU or RDMA card.");
  FindingBuilder builder;
  builder.details["steps"] = steps_json(inputs, {Task::link_load});
  std::set<std::string> judged;
  std::vector<std::string> unread;
  std::size_t idle = 0;
  for (const Endpoint& end : endpoints) {
    if (end.device != nullptr && !judged.insert(end.device->address).second) continue;
    if (end.device == nullptr || !judge_link(inputs, thresholds, end, builder)) {
      unread.push_back(end.name);
      continue;
    }
    idle += end.loaded_speed < 0 ? 1 : 0;
    // Each switch above it has a link of its own, from its upstream port. AMD's GPUs contain such a switch.
    for (std::size_t i = 1; i < end.device->bridges.size() && !inputs.node.virtual_machine; i += 2) {
      const PciDevice* upstream = inputs.node.find_pci(end.device->bridges[i]);
      if (upstream == nullptr || !judged.insert(upstream->address).second) continue;
      judge_link(inputs, thresholds, {fmt::format("switch {}, above {},", upstream->address, end.name), upstream, -1},
                 builder);
    }
  }
  if (!unread.empty()) {
    builder.add({.status = Status::unknown,
                 .summary = fmt::format("The PCIe link of {} could not be read.", listed(unread)),
                 .next = "On the node run `sudo lspci -vv | grep LnkSta`"});
  }
  return builder.finish(fmt::format("{} at full width{}.",
                                    counted(builder.details.value("links", Json::object()).size(), "PCIe link"),
                                    idle == 0 ? " and speed" : "; the speed of an idle GPU says nothing"));
}

}  // namespace whichrank::checks
