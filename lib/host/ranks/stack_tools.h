#pragma once

#include <string>
#include <vector>

#include "lib/base/clock.h"
#include "lib/base/json.h"
#include "lib/host/ranks/processes.h"

namespace whichrank::host {

inline constexpr std::string_view kPySpy = "py-spy";
inline constexpr std::string_view kInspector = "whichrank-inspect";

// The programs that read another process's stacks, and how they are run.
struct StackTools {
  std::string py_spy;  // paths, empty for one that is not installed
  std::string inspector;
  Seconds time_limit = 2s;
  int most_at_once = 8;  // each takes tens of MiB
  // They parse memory that their target controls. If this is set, which takes root, they run in the target's PID
  // namespace as the target's user, with no network, no capability but SYS_PTRACE, and these folders emptied.
  bool is_confined = false;
  std::vector<std::string> hidden_folders;

  // What `command` prints of `target`. Errors call it `name`.
  Result<Json> run(std::string_view name, const std::vector<std::string>& command, const ProcessInfo& target) const;
};

// Of each, the one that was installed with us, else the first on the PATH.
StackTools find_stack_tools();

}  // namespace whichrank::host
