#pragma once

#include "lib/kube/api.h"
#include "operator/settings.h"

namespace whichrank::op {

// Brings the Secrets and the webhook's roots up to date. Replicas may race: the loser fails, and then finds it done.
Result<> keep_certificates(const kube::Api& api, const Settings& settings, WallTime now);

}  // namespace whichrank::op
