#pragma once

#include "lib/stall/standstill.h"

namespace whichrank::stall {

// Each rank's state, by evidence of its own: what is neither seen to move, nor to wait, nor to idle is unknown.
std::vector<RankGroup::State> rank_states(const JobRanks& job, const Stillness& stillness, const JobContext& context,
                                          SteadyTime now);

}  // namespace whichrank::stall
