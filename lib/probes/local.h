#pragma once

#include <atomic>

#include "lib/probes/gpu.h"

// The probes of one GPU by itself.

namespace whichrank::probes {

// The compute and memory tests: once, or over and over until `burn_in_end`, which a fault brings forward.
void exercise(Gpu& gpu, std::atomic<Clock::time_point>& burn_in_end, Reporter& reporter);

// Finds the speed that the GPU's PCIe link reaches when it has work.
void load_link(Gpu& gpu, Reporter& reporter);

}  // namespace whichrank::probes
