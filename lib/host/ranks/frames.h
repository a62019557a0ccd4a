#pragma once

#include "lib/host/ranks/py_spy.h"
#include "lib/model/activity.h"

// What Python's frames say of a rank.
namespace whichrank::host {

// The thread that does the rank's work; null if there is none. `caller` last called NCCL.
const PythonThread* lead_thread(const std::vector<PythonThread>& threads, std::uint64_t caller);

// `thread` is null for a process that is not Python, or could not be read.
Stack describe_stack(const PythonThread* thread, const KernelState& kernel);

bool is_launcher(const PythonThread& main);
bool waits_for_child(const PythonThread& main);
// Lightning's first rank starts the others.
bool may_start_ranks(const PythonThread& main);
bool is_fetching_data(const PythonThread& worker);

}  // namespace whichrank::host
