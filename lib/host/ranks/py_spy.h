#pragma once

#include <string>
#include <vector>

#include "lib/base/clock.h"
#include "lib/base/result.h"
#include "lib/host/ranks/processes.h"

namespace whichrank::host {

struct PythonFrame {
  std::string function;
  std::string file;
  std::int64_t line = 0;
};

struct PythonThread {
  std::uint64_t id = 0;  // its pthread_t
  int inner_tid = 0;     // 0 if py-spy does not say
  bool is_main = false;
  bool holds_gil = false;
  std::vector<PythonFrame> frames;  // innermost first
};

// Reads another process's Python stacks. It pauses nothing, and reads no variable.
struct PySpy {
  std::string program;
  Seconds time_limit = 2s;
  // py-spy parses memory that its target controls. If this is set, which takes root, it runs in the target's PID
  // namespace as the target's user, with no network, no capability but SYS_PTRACE, and these folders emptied.
  bool is_confined = false;
  std::vector<std::string> hidden_folders;

  Result<std::vector<PythonThread>> dump(const ProcessInfo& process) const;
};

// The one that was installed with us, else the first on the PATH, else empty.
std::string find_py_spy();

}  // namespace whichrank::host
