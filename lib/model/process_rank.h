#pragma once

#include <array>

namespace whichrank {

// The variables by which launchers tell a process its global rank. The first that is set counts. The NCCL plugin and
// the reader of stacks must agree on them.
inline constexpr std::array kProcessRankVariables = {"RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK",
                                                     "SLURM_PROCID"};

}  // namespace whichrank
