#pragma once

#include "lib/probes/gpu.h"

namespace whichrank::probes {

// The whole of the RDMA process: a verified write from host memory through each port that the job would use.
void probe_rdma_ports(const Plan& plan, Reporter& reporter);

// The same from GPU memory, for the pairs that share a switch. A port that shares none is paired with any GPU.
void probe_gpudirect(std::vector<Gpu>& gpus, Reporter& reporter);

}  // namespace whichrank::probes
