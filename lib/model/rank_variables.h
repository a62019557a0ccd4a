#pragma once

#include <array>
#include <vector>

// The environment variables by which controllers tell a pod its place in its job. Of each list, the first that is set
// counts.
namespace whichrank {

// Under torchrun, operators set RANK to the node's rank, so it is only ever taken for the pod's index.
inline constexpr std::array kPodIndexVariables = {"PET_NODE_RANK",        "NODE_RANK",       "GROUP_RANK", "RANK",
                                                  "JOB_COMPLETION_INDEX", "LWS_WORKER_INDEX"};
inline constexpr std::array kRanksInPodVariables = {"PET_NPROC_PER_NODE", "NPROC_PER_NODE", "LOCAL_WORLD_SIZE"};
inline constexpr std::array kPodCountVariables = {"PET_NNODES", "NNODES"};
inline constexpr std::array kWorldSizeVariables = {"WORLD_SIZE"};

// All of them: what the webhook copies to the sidecar, and what a bundle leaves unmasked.
inline std::vector<const char*> rank_variables() {
  std::vector<const char*> all = {"LWS_GROUP_SIZE"};
  for (const char* name : kPodIndexVariables) all.push_back(name);
  for (const char* name : kRanksInPodVariables) all.push_back(name);
  for (const char* name : kPodCountVariables) all.push_back(name);
  for (const char* name : kWorldSizeVariables) all.push_back(name);
  return all;
}

}  // namespace whichrank
