#pragma once

#include <compare>
#include <string_view>

#include "lib/fabric/faults.h"

// Which ports of two nodes are on one rail. Names are the weakest sign: mlx5_N shifts when a node has one more card.
namespace whichrank::fabric {

inline constexpr int kGidBits = 128;
inline constexpr int kIpv4PrefixBits = 96;  // of ::ffff:a.b.c.d

// How many leading bits two GIDs have in common; 0 if either is no GID.
int common_bits(std::string_view gid, std::string_view other);
bool is_ipv4(std::string_view gid);

// The signs that two ports are on one rail, strongest first.
struct Fit {
  bool same_subnet = false;  // on RoCE: the same /24 or /64, as NCCL assumes by default
  bool same_place = false;
  bool same_name = false;
  int common_bits = 0;

  auto operator<=>(const Fit&) const = default;
};

Fit fit_of(const Invitation& a, const Invitation& b);

// Whether a failed test between them shows a fault. Only software devices, which have no place, go by name.
bool is_same_rail(const Invitation& a, const Invitation& b);

// InfiniBand ports that only a router could join. The test does not cross one.
bool are_in_different_subnets(const Invitation& a, const Invitation& b);

// Puts the names of rails in place of each node's `ports` and `down_ports`, by its `descriptions`. A rail is named
// after its port on the commonest kind of node.
void assign_rails(std::vector<Node>& nodes);

}  // namespace whichrank::fabric
