#pragma once

#include "lib/kube/api.h"

namespace whichrank::op {

// Whether a pod may need credentials for an image that its node has already. True if the version cannot be read.
bool kubelets_check_pull_secrets(const kube::Api& api);

}  // namespace whichrank::op
