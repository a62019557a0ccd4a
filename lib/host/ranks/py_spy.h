#pragma once

#include "lib/host/ranks/stack_tools.h"
#include "lib/host/ranks/threads.h"

namespace whichrank::host {

// Another process's Python threads, the main one first, with what py-spy knows of them. It pauses nothing, and reads no
// variable.
Result<std::vector<Thread>> read_python_threads(const StackTools& tools, const ProcessInfo& process);

// The same from what `py-spy dump --json` printed.
std::vector<Thread> python_threads_in(const Json& dump, int inner_pid);

}  // namespace whichrank::host
