#pragma once

#include "lib/probes/channel.h"
#include "lib/probes/plan.h"
#include "lib/probes/workers.h"

namespace whichrank::probes {

// The whole of the GPU process: one start of the driver, then a thread for each GPU.
void probe_gpus(const Plan& plan, Channel& importer, Reporter& reporter);

}  // namespace whichrank::probes
