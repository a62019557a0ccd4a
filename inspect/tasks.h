#pragma once

#include <vector>

#include "inspect/frame.h"
#include "lib/base/result.h"

namespace whichrank::inspect {

// Coroutines that await each other.
struct Task {
  std::vector<Frame> frames;  // innermost first
  bool awaits_task = false;   // the innermost awaits another Task, or a gather
};

// The suspended tasks of any event loop, newest first as far as the garbage collector keeps that order. The process is
// not stopped. In a heap that takes too long to search, the oldest are missed.
Result<std::vector<Task>> read_tasks(int pid);

}  // namespace whichrank::inspect
