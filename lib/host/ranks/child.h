#pragma once

#include <functional>
#include <string>

#include "lib/base/clock.h"
#include "lib/base/result.h"

namespace whichrank::host {

struct ChildOutcome {
  std::string output;
  bool has_ended = false;  // by itself, and in time
  int status = 0;          // as waitpid gives it, if it has ended
};

// For work that can get stuck in the kernel, where a thread could not be stopped. `work` runs in a forked child with a
// session of its own, writes to standard output, and may make only system calls. `kept` stays open for it, as
// descriptor kKeptDescriptor; all others are closed. The call returns within a second of `time_limit`, even if the
// child cannot die.
inline constexpr int kKeptDescriptor = 3;
Result<ChildOutcome> run_in_child(const std::function<void()>& work, Seconds time_limit, int kept = -1);

}  // namespace whichrank::host
