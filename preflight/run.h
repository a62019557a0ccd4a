#pragma once

#include "preflight/options.h"

namespace whichrank::preflight {

// Gathers, judges and publishes. Returns the exit code. Forks, so call it before any thread starts.
int run(const Options& options);

// Says so in one line. When injected, reports every check as unknown and lets the pod run.
int refuse_input(const Options& options, const Error& error);

// Reports every check as unknown and lets the pod run.
int survive(const Options& options, const Error& error);

// Only an init container can be sure to come before the job. Failing at it blocks nothing.
void make_pipe_folder(const Options& options);

}  // namespace whichrank::preflight
