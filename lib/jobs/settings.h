#pragma once

#include <array>

namespace whichrank::jobs {

// What controllers set to tell a pod its place. The sidecar takes them as hints.
inline constexpr std::array kRankSettings = {
    "RANK",      "WORLD_SIZE", "LOCAL_WORLD_SIZE",     "PET_NODE_RANK",    "PET_NNODES",    "PET_NPROC_PER_NODE",
    "NODE_RANK", "GROUP_RANK", "JOB_COMPLETION_INDEX", "LWS_WORKER_INDEX", "LWS_GROUP_SIZE"};

}  // namespace whichrank::jobs
