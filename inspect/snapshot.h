// The only code that stops a thread. Whatever becomes of this program, the thread runs on and loses no signal.
#pragma once

#include <map>
#include <string>

#include "inspect/memory.h"
#include "lib/base/result.h"

namespace whichrank::inspect {

struct Snapshot {
  Address pc = 0;
  std::map<int, Address> registers;  // by DWARF number; only the stack pointer if the thread was not stopped
  Address stack_start = 0;
  std::string stack;
};

// Fails, and touches nothing, if any thread of the process is in state D, T or t.
Result<Snapshot> take_snapshot(int pid, int tid);

}  // namespace whichrank::inspect
