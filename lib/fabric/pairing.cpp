#include "lib/fabric/pairing.h"

#include <arpa/inet.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <optional>
#include <set>

#include "lib/base/text.h"

namespace whichrank::fabric {
namespace {

using GidBytes = std::array<std::uint8_t, kGidBits / 8>;

constexpr int kIpv4SubnetBits = kIpv4PrefixBits + 24;
constexpr int kIpv6SubnetBits = 64;

std::optional<GidBytes> bytes_of(std::string_view gid) {
  GidBytes bytes{};
  if (::inet_pton(AF_INET6, std::string(gid).c_str(), bytes.data()) != 1) return std::nullopt;
  return bytes;
}

// The names of all of a node's ports. Nodes with the same layout have no shifted name.
std::string layout_of(const Node& node) {
  std::set<std::string> names(node.ports.begin(), node.ports.end());
  names.insert(node.down_ports.begin(), node.down_ports.end());
  return join({names.begin(), names.end()}, " ");
}

class RailFinder {
 public:
  void assign(Node& node, const std::string& layout) {
    std::vector<std::string*> names;
    std::vector<Invitation> ports;
    for (auto* list : {&node.ports, &node.down_ports}) {
      for (std::string& name : *list) {
        const auto described = std::ranges::find(node.descriptions, name, &Invitation::port);
        ports.push_back(described == node.descriptions.end() ? Invitation{.port = name} : *described);
        names.push_back(&name);
      }
    }
    const std::map<std::size_t, std::string> matched = match(ports, layout);
    for (std::size_t i = 0; i < ports.size(); ++i) {
      *names[i] = matched.contains(i) ? matched.at(i) : add_rail(ports[i], layout);
      if (*names[i] != ports[i].port) node.own_names[*names[i]] = ports[i].port;
    }
  }

 private:
  struct Rail {
    Invitation first_port;
    std::string layout;  // of that port's node
  };

  // One port for each rail, the best fits first.
  std::map<std::size_t, std::string> match(const std::vector<Invitation>& ports, const std::string& layout) const {
    std::vector<std::tuple<Fit, std::size_t, std::string>> candidates;
    for (std::size_t i = 0; i < ports.size(); ++i) {
      for (const auto& [name, rail] : rails_) {
        const Fit fit = fit_of(ports[i], rail.first_port);
        const bool name_is_enough = layout == rail.layout || ports[i].place.empty() || rail.first_port.place.empty();
        if (fit.same_subnet || fit.same_place || (fit.same_name && name_is_enough))
          candidates.emplace_back(fit, i, name);
      }
    }
    std::ranges::sort(candidates, std::greater());
    std::map<std::size_t, std::string> matched;
    std::set<std::string> taken;
    for (const auto& [fit, port, rail] : candidates) {
      if (!matched.contains(port) && taken.insert(rail).second) matched[port] = rail;
    }
    return matched;
  }

  std::string add_rail(const Invitation& port, const std::string& layout) {
    std::string name = port.port;
    for (int copy = 2; rails_.contains(name); ++copy) name = fmt::format("{}#{}", port.port, copy);
    rails_[name] = {port, layout};
    return name;
  }

  std::map<std::string, Rail> rails_;
};

}  // namespace

int common_bits(std::string_view gid, std::string_view other) {
  const std::optional<GidBytes> a = bytes_of(gid);
  const std::optional<GidBytes> b = bytes_of(other);
  if (!a || !b) return 0;
  const auto [in_a, in_b] = std::ranges::mismatch(*a, *b);
  return 8 * static_cast<int>(in_a - a->begin()) +
         (in_a == a->end() ? 0 : std::countl_zero(static_cast<std::uint8_t>(*in_a ^ *in_b)));
}

bool is_ipv4(std::string_view gid) { return common_bits(gid, "::ffff:0.0.0.0") >= kIpv4PrefixBits; }

Fit fit_of(const Invitation& a, const Invitation& b) {
  // Every segment has the same link-local prefix, and most InfiniBand fabrics keep it too.
  const bool has_addresses = !a.gid_type.empty() && !b.gid_type.empty() && !a.gid.starts_with("fe80:");
  const int bits = has_addresses ? common_bits(a.gid, b.gid) : 0;
  return {.same_subnet = bits >= (is_ipv4(a.gid) ? kIpv4SubnetBits : kIpv6SubnetBits),
          .same_place = !a.place.empty() && a.place == b.place,
          .same_name = a.port == b.port,
          .common_bits = bits};
}

bool is_same_rail(const Invitation& a, const Invitation& b) {
  const Fit fit = fit_of(a, b);
  return fit.same_subnet || fit.same_place || (fit.same_name && a.place.empty() && b.place.empty());
}

// NCCL compares the last two bytes of the prefix, because the two before them can hold a router's LID.
bool are_in_different_subnets(const Invitation& a, const Invitation& b) {
  const std::optional<GidBytes> first = bytes_of(a.gid);
  const std::optional<GidBytes> second = bytes_of(b.gid);
  if (!a.gid_type.empty() || !b.gid_type.empty() || !first || !second) return false;
  return (*first)[6] != (*second)[6] || (*first)[7] != (*second)[7];
}

void assign_rails(std::vector<Node>& nodes) {
  std::map<std::string, std::vector<Node*>> by_layout;
  for (Node& node : nodes) by_layout[layout_of(node)].push_back(&node);
  std::vector<std::pair<std::string, std::vector<Node*>>> kinds(by_layout.begin(), by_layout.end());
  std::ranges::stable_sort(kinds, std::greater(), [](const auto& kind) { return kind.second.size(); });
  RailFinder finder;
  for (const auto& [layout, members] : kinds) {
    for (Node* node : members) finder.assign(*node, layout);
  }
}

}  // namespace whichrank::fabric
