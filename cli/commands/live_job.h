#pragma once

#include <optional>
#include <string>

#include "lib/base/result.h"
#include "lib/jobs/kinds.h"

namespace whichrank::cli {

// The running job that `top` or `stacks` is to show.
struct LiveJob {
  std::string place;                        // as it was typed, or the folder of the latest run
  std::optional<jobs::JobName> in_cluster;  // empty if `place` is a run's folder
};

// An empty `typed` is the user's latest run on this machine. A path that exists is always a folder.
Result<LiveJob> find_live_job(const std::string& typed);

}  // namespace whichrank::cli
