#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "lib/base/result.h"
#include "lib/model/pod_state.h"

namespace whichrank::cli {

// Whether a file that starts so is the output of `kubectl describe`, or of `kubectl get` as YAML or JSON.
bool describes_objects(std::string_view head);

// The state of each pod in such a file. Other objects, and manifests with no status, give none.
Result<std::vector<PodState>> read_pod_states(const std::string& text);

}  // namespace whichrank::cli
