#pragma once

#include <map>

#include "lib/host/ranks/stack_tools.h"
#include "lib/host/ranks/threads.h"

namespace whichrank::host {

struct AsyncTask {
  Frames frames;
  bool awaits_task = false;
};

// What whichrank-inspect read of a stuck process. What it could not read is missing.
struct Inspection {
  std::map<int, Frames> native;  // by Thread::tid; of a Python thread, only those inside its innermost Python frame
  std::vector<AsyncTask> tasks;  // newest first
};

// It stops each of `threads` for an instant.
Inspection inspect_process(const StackTools& tools, const SeenProcess& process,
                           const std::vector<const Thread*>& threads, bool with_tasks);

}  // namespace whichrank::host
