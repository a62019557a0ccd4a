#pragma once

#include "lib/probes/channel.h"
#include "lib/probes/gpu.h"

// One process fills a buffer on each GPU and exports it. A second one opens it and verifies it with a kernel.

namespace whichrank::probes {

// Lets the importer open this GPU, and returns the channel to its thread for it.
Channel invite_importer(const Channel& importer, int gpu);

// Returns when the importer has finished with the buffers.
void export_buffers(Gpu& gpu, const Channel& channel, Reporter& reporter);

// The whole of the second process.
void import_buffers(const Plan& plan, const Channel& exporter, Reporter& reporter);

}  // namespace whichrank::probes
