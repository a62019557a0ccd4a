#pragma once

#include "lib/probes/gpu.h"

namespace whichrank::probes {

// What the compute kernel must find.
const kernels::Answers& known_answers();

// Has every SM or CU work out the known answers, `rounds` times over. `workspace` is allocated by the first call.
void test_compute(const Gpu& gpu, Address& workspace, unsigned rounds, ProbeStep& step);

}  // namespace whichrank::probes
