#pragma once

#include "lib/base/clock.h"
#include "lib/base/json.h"
#include "operator/settings.h"

namespace whichrank::op {

enum class DrainAction {
  ignore,  // it may stay through a repair
  await,   // it is leaving already
  evict,
  spare  // it must not be evicted, and the node is not repaired while it runs
};

// What a drain that began at `began` does with a pod of its node. It follows `kubectl drain --ignore-daemonsets`.
DrainAction drain_action(const Json& pod, WallTime began, const Settings& settings);

}  // namespace whichrank::op
