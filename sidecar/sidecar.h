#pragma once

#include <stop_token>

#include "sidecar/options.h"

namespace whichrank::sidecar {

// Collects, judges and publishes until asked to stop, and then ends the process. Returns only to refuse its input.
Error run(const Options& options, const std::stop_token& stop);

}  // namespace whichrank::sidecar
