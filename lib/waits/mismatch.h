#pragma once

#include <map>
#include <string_view>

#include "lib/waits/position.h"

namespace whichrank::waits {

// What one rank called as one collective of one group.
struct Claim {
  int rank = 0;
  Call call;
  std::string shape;           // empty where members may differ
  bool has_left_loop = false;  // its stack shows that it has gone on to a barrier, or to its end
  std::string_view source;
  std::string_view code;
};

// By the collective's number, and the name of its group.
using Claims = std::map<std::pair<std::int64_t, std::string_view>, std::vector<Claim>>;

// Members of one group that made different calls as the same collective. It points into the claims.
struct Mismatch {
  using Side = std::vector<const Claim*>;

  std::int64_t number = 0;
  std::string_view group;
  std::vector<Side> sides;  // two or more, the usual call first
  bool has_majority = false;
  std::vector<int> odd;  // the ranks of the other sides; empty if nothing says which call is the usual one
};

// The earliest.
std::optional<Mismatch> find_mismatch(const Claims& claims);

}  // namespace whichrank::waits
