#pragma once

#include "lib/probes/workers.h"
#include "preflight/options.h"

namespace whichrank::preflight {

// Starts the processes that the chosen checks need: one that probes all GPUs side by side, one that imports their
// buffers, and one for RDMA. Forks, so no thread may be running.
probes::Workers start_probes(const Options& options);

// More than all the deadlines together.
Seconds longest_run(const Config& config);

}  // namespace whichrank::preflight
