#pragma once

#include "preflight/probes/channel.h"
#include "preflight/probes/plan.h"
#include "preflight/probes/workers.h"

namespace whichrank::preflight {

// The whole of the GPU process: one start of the driver, then a thread for each GPU.
void probe_gpus(const Plan& plan, Channel& importer, Reporter& reporter);

}  // namespace whichrank::preflight
