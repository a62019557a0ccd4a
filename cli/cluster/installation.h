#pragma once

#include "cli/cluster/admission_trials.h"
#include "cli/cluster/kubectl.h"
#include "lib/base/clock.h"
#include "lib/model/finding.h"

namespace whichrank::cli {

// What the user may see of whichrank in a cluster. All but `version`, `probe` and `canary` are lists.
struct Installation {
  Json version;
  Result<Json> diagnoses;
  Result<Json> webhooks;
  Result<Json> pods;  // the operator's and the agent's
  Result<Json> leases;
  Result<Json> nodes;
  Result<Json> daemon_sets;
  Result<Json> opted_in;  // namespaces
  Result<Json> unreported;
  bool unreported_everywhere = false;
  Result<Json> left_out;   // pods, as widely as `unreported`
  Result<Json> unwatched;  // likewise
  Result<Json> injected;   // likewise
  Result<Json> probe;      // a GPU pod as the API server would admit it; nothing is created
  Result<Json> canary;     // null if none was run
  std::vector<AdmissionTrial> trials;
};

// Fails only if the cluster does not answer.
Result<Installation> read_installation(const Kubectl& kubectl);

// `kubectl` is how the next steps begin.
std::vector<Finding> check_installation(const Installation& seen, const std::string& kubectl, WallTime now);

}  // namespace whichrank::cli
