#pragma once

#include "lib/probes/gpu.h"

namespace whichrank::probes {

// Each GPU writes to every peer that it claims and reads that back; then the peer reads it too. If the plan
// asks only for transfers through switches, other pairs are left out.
void copy_between_peers(std::vector<Gpu>& gpus, Reporter& reporter);

}  // namespace whichrank::probes
