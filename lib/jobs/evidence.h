#pragma once

#include <string>
#include <vector>

#include "lib/model/json.h"

namespace whichrank::jobs {

// Shared by the job, which dumps there, the preflight, which leaves its report, and the sidecar, which reads both.
inline constexpr const char* kEvidenceFolder = "/var/run/whichrank";

struct EvidenceSettings {
  Json variables = Json::array();  // entries to add to the container's `env`
  bool dumps_to_folder = false;
  bool held_back = false;  // something was left out because `envFrom` might set it
};

// The settings that make a failure explain itself at no cost, less any that the user has touched.
EvidenceSettings evidence_settings(const Json& pod, const Json& container);

}  // namespace whichrank::jobs
