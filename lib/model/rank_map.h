#pragma once

#include <string>
#include <vector>

#include "lib/base/clock.h"
#include "lib/base/json.h"
#include "lib/model/rank_set.h"

namespace whichrank {

// Ranks that are in one state, at one place.
struct RankGroup {
  // Each state but `unknown` needs fresh evidence of its own.
  enum class State { stuck, late, waiting, idle, moving, unknown };

  State state = State::unknown;
  RankSet ranks;  // those whose number is known
  int count = 0;
  std::string where;
  std::vector<std::string> frames;     // innermost first
  std::optional<WallTime> last_heard;  // of ranks whose state is unknown, if they ever were

  bool operator==(const RankGroup&) const = default;
};

// The stuck come first.
using RankMap = std::vector<RankGroup>;

std::string_view to_string(RankGroup::State state);
// "rank 19", "ranks 0-18, 20-63", "3 processes"
std::string name_of(const RankGroup& group);

Json to_json(const RankMap& map);
// For untrusted input.
RankMap rank_map_from_json(const Json& json);

}  // namespace whichrank
