#pragma once

#include <functional>

#include "lib/base/clock.h"
#include "lib/base/result.h"

namespace whichrank::probes {

// Runs `work` in a child process and returns its result, or says how the child died: of a signal, of the
// out-of-memory killer, of a library that called exit(), or of running out of time. Call it before any thread starts.
Result<int> run_guarded(const std::function<int()>& work, Seconds timeout);

// Call it first in a child process.
void die_with_parent(int parent);

// "was killed by signal 11 (Segmentation fault)" or "exited with status 1", from waitpid's status.
std::string describe_death(int status);

}  // namespace whichrank::probes
