#pragma once

#include "lib/base/clock.h"
#include "lib/base/file.h"

namespace whichrank::cli {

// A command such as `timeout` makes a process group of its own. Started by a shell, it would have led the foreground
// group already, and kept the terminal. As our child it loses it, and is stopped when it reads. Then it is lent ours.
class TerminalLoan {
 public:
  TerminalLoan();

  // How often to call lend_if_wanted(). Endless if we lead no group on a terminal.
  Seconds poll_interval() const;

  // True if the job's group was stopped, and now has the terminal and runs.
  bool lend_if_wanted(pid_t job) const;
  void take_back(pid_t job) const;

 private:
  Descriptor terminal_;
};

}  // namespace whichrank::cli
