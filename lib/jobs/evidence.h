#pragma once

#include <string>
#include <vector>

#include "lib/base/json.h"

namespace whichrank::jobs {

// Shared by the job, which dumps there, the preflight, which leaves its report, and the sidecar, which reads both.
inline constexpr const char* kEvidenceFolder = "/var/run/whichrank";

// A folder of that volume, which the preflight makes so that the sidecar's user can write to the job's pipes.
inline constexpr const char* kPipeFolderName = "pipes";
inline constexpr const char* kPipeFolder = "/var/run/whichrank/pipes";
inline constexpr const char* kPipeSetting = "TORCH_NCCL_DEBUG_INFO_PIPE_FILE";
inline constexpr const char* kPipeStem = "/var/run/whichrank/pipes/rank_";

struct EvidenceSettings {
  Json variables = Json::array();  // entries to add to the container's `env`
  bool dumps_to_folder = false;
  bool pipes_in_folder = false;
  bool held_back = false;  // something was left out because `envFrom` might set it
};

// The settings that make a failure explain itself at no cost, less any that the user has touched.
EvidenceSettings evidence_settings(const Json& pod, const Json& container, bool with_pipes);

}  // namespace whichrank::jobs
