#pragma once

#include "lib/model/rank_map.h"

namespace whichrank::cli {

// A character for each rank, or for several in a large job, and then a line for each group.
std::string to_grid(const RankMap& map, bool colour);

}  // namespace whichrank::cli
