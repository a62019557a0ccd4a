#include "lib/waits/mismatch.h"

#include <algorithm>
#include <array>

namespace whichrank::waits {
namespace {

using Sides = std::vector<Mismatch::Side>;

// The largest first.
Sides sides_of(const std::vector<Claim>& claims) {
  const auto differs = [&](const Claim& claim) { return claim.call.name != claims.front().call.name; };
  const bool by_name = std::ranges::any_of(claims, differs);
  std::map<std::string_view, Mismatch::Side> by_call;
  for (const Claim& claim : claims) {
    if (by_name || !claim.shape.empty()) by_call[by_name ? claim.call.name : claim.shape].push_back(&claim);
  }
  Sides sides;
  for (auto& [call, side] : by_call) sides.push_back(std::move(side));
  std::ranges::stable_sort(sides, std::greater(), &Mismatch::Side::size);
  return sides;
}

// Of two sides without a majority, the odd one has left the loop, or else made a call that nobody makes anywhere else.
// True if sides[0] is then the usual one.
bool settle_tie(const Claims& claims, Sides& sides) {
  if (sides.size() != 2) return false;
  if (sides[0][0]->has_left_loop != sides[1][0]->has_left_loop) {
    if (sides[0][0]->has_left_loop) std::swap(sides[0], sides[1]);
    return true;
  }
  std::array<std::size_t, 2> uses{};
  for (const auto& [collective, list] : claims) {
    for (const Claim& claim : list) {
      for (const int side : {0, 1})
        uses.at(side) += claim.call.name == sides[side][0]->call.name && claim.shape == sides[side][0]->shape;
    }
  }
  if (uses[1] > uses[0]) {
    std::swap(sides[0], sides[1]);
    std::swap(uses[0], uses[1]);
  }
  return uses[1] == sides[1].size() && uses[0] >= sides[0].size() + 2;
}

}  // namespace

std::optional<Mismatch> find_mismatch(const Claims& claims) {
  for (const auto& [collective, list] : claims) {
    Mismatch found{.number = collective.first, .group = collective.second, .sides = sides_of(list)};
    if (found.sides.size() < 2) continue;
    found.has_majority = 2 * found.sides[0].size() > list.size();
    if (!found.has_majority && !settle_tie(claims, found.sides)) return found;
    for (std::size_t side = 1; side < found.sides.size(); ++side) {
      for (const Claim* claim : found.sides[side]) found.odd.push_back(claim->rank);
    }
    found.odd = RankSet(std::move(found.odd)).ranks();
    return found;
  }
  return std::nullopt;
}

}  // namespace whichrank::waits
