#include "lib/checks/rdma_ends.h"

#include <algorithm>

#include "lib/checks/finding_builder.h"
#include "lib/checks/selection.h"
#include "lib/checks/traffic.h"
#include "lib/fabric/pairing.h"

namespace whichrank::checks {
namespace {

EndChoice end_on(const NodeFacts& node, const RdmaPort& port, const Gid* gid) {
  const PciDevice* card = node.find_pci(port.pci_address);
  const bool is_virtual = card != nullptr && !card->physical_function.empty();
  const std::string& address = is_virtual ? card->physical_function : port.pci_address;
  return {.port = &port,
          .gid = gid,
          .invitation = {.port = port.name(),
                         .place = address.empty() ? "" : fmt::format("{}/{}", address, port.number),
                         .gid = gid != nullptr ? gid->value : port.infiniband_gid,
                         .gid_type = gid != nullptr ? gid->type : "",
                         .gigabits = port.gigabits()}};
}

// The table also lists the addresses of pods on this node.
bool is_nodes_own(const RdmaPort& port, const Gid& gid) {
  return port.interface.empty() || gid.interface == port.interface || gid.interface.starts_with(port.interface + ".");
}

// Of the node's GIDs on this port, the nearest that can talk to the caller's; null if there is none.
const Gid* gid_to_answer(const RdmaPort& port, const fabric::Invitation& caller) {
  const Gid* nearest = nullptr;
  for (const Gid& gid : port.gids) {
    const bool is_alike = gid.type == caller.gid_type && fabric::is_ipv4(gid.value) == fabric::is_ipv4(caller.gid) &&
                          is_link_local(gid) == caller.gid.starts_with("fe80:");
    if (!is_alike || !is_nodes_own(port, gid)) continue;
    if (nearest == nullptr ||
        fabric::common_bits(gid.value, caller.gid) > fabric::common_bits(nearest->value, caller.gid))
      nearest = &gid;
  }
  return nearest;
}

// The likeliest first. A physical function comes before its virtual ones, which have the same place.
std::vector<EndChoice> ends_like(const NodeFacts& node, const fabric::Invitation& caller) {
  std::vector<EndChoice> ends;
  for (const RdmaPort& port : node.rdma_ports) {
    if (!can_answer(port) || port.is_roce() == caller.gid_type.empty()) continue;
    const Gid* gid = port.is_roce() ? gid_to_answer(port, caller) : nullptr;
    if (gid != nullptr || !port.is_roce()) ends.push_back(end_on(node, port, gid));
  }
  std::ranges::stable_sort(ends, std::greater(), [&](const EndChoice& end) {
    const fabric::Fit fit = fabric::fit_of(caller, end.invitation);
    const bool is_physical = end.invitation.place.starts_with(end.port->pci_address);
    return std::tuple(end.invitation.port == caller.wanted, fit.same_subnet, fit.same_place, is_physical, fit);
  });
  return ends;
}

// NCCL's own default is -1, which means 0.
int number_setting(const PodFacts& pod, const std::string& name) {
  const std::string text = setting(pod, name);
  const auto number = text.starts_with("0x") ? parse_int(text.substr(2), 16) : parse_int(text);
  return static_cast<int>(std::max<std::int64_t>(number.value_or(0), 0));
}

}  // namespace

bool is_testable(const RdmaPort& port) { return !port.is_efa() && !port.iwarp && !port.management; }

bool can_answer(const RdmaPort& port) {
  return port.active() && is_testable(port) && (!port.is_roce() || !port.gids.empty());
}

std::vector<EndChoice> ends_of_job(const Inputs& inputs) {
  std::vector<EndChoice> ends;
  for (const RdmaPort* port : ports_in_use(inputs)) {
    const Gid* gid = port->is_roce() ? gid_in_force(*port, inputs.pod) : nullptr;
    if (!is_testable(*port) || (port->is_roce() && gid == nullptr) || ends.size() == fabric::kMostPorts) continue;
    EndChoice& end = ends.emplace_back(end_on(inputs.node, *port, gid));
    end.pkey_index = number_setting(inputs.pod, "NCCL_IB_PKEY");
    end.invitation.traffic_class = port->is_roce() ? number_setting(inputs.pod, "NCCL_IB_TC") : 0;
    end.invitation.service_level = number_setting(inputs.pod, "NCCL_IB_SL");
  }
  return ends;
}

std::pair<EndChoice, std::vector<std::string>> end_by_default(const Inputs& inputs, const EndChoice& end) {
  const std::string gid_variable = gid_index_variable(inputs.pod);
  PodFacts pod = inputs.pod;
  pod.settings.erase(gid_variable);
  EndChoice plain = end_on(inputs.node, *end.port, gid_in_force(*end.port, pod));
  plain.pkey_index = end.pkey_index;
  if (end.gid != nullptr && plain.gid == nullptr) return {end, {}};

  std::vector<std::string> variables;
  if (plain.gid != end.gid) variables.push_back(gid_variable);
  if (end.invitation.traffic_class != 0) variables.emplace_back("NCCL_IB_TC");
  if (end.invitation.service_level != 0) variables.emplace_back("NCCL_IB_SL");
  return {plain, variables};
}

EndChoice end_of_node(const NodeFacts& node, const RdmaPort& port) {
  const auto best = std::ranges::max_element(port.gids, {}, [&](const Gid& gid) {
    return std::tuple(is_nodes_own(port, gid), !is_link_local(gid), fabric::is_ipv4(gid.value), gid.type == "RoCE v2");
  });
  return end_on(node, port, best == port.gids.end() ? nullptr : &*best);
}

EndChoice end_to_answer(const NodeFacts& node, const fabric::Invitation& caller) {
  std::vector<EndChoice> ends = ends_like(node, caller);
  if (ends.empty() || (!caller.wanted.empty() && ends.front().invitation.port != caller.wanted))
    return {.invitation = {.error = "that node has no such port active, with an address of that kind"}};
  const auto is_beyond_a_router = [&](const EndChoice& end) {
    return fabric::are_in_different_subnets(caller, end.invitation);
  };
  const bool is_wanted_beyond = !caller.wanted.empty() && is_beyond_a_router(ends.front());
  std::erase_if(ends, is_beyond_a_router);
  if (ends.empty() || is_wanted_beyond) return {.invitation = {.error = "that node is in another InfiniBand subnet"}};

  EndChoice chosen = ends.front();
  chosen.invitation.traffic_class = caller.traffic_class;
  chosen.invitation.service_level = caller.service_level;
  for (std::size_t i = 1; caller.wanted.empty() && i < std::min(ends.size(), fabric::kMostPorts); ++i)
    chosen.invitation.others.push_back(ends[i].invitation.port);
  return chosen;
}

}  // namespace whichrank::checks
