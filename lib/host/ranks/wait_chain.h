#pragma once

#include "lib/host/ranks/inspection.h"
#include "lib/host/ranks/threads.h"

// Follows a rank's wait from thread to thread, and into its child processes.
namespace whichrank::host {

// Reads more of a rank, once a wait leads there. What it returns lives as long as it does.
class ProcessSource {
 public:
  virtual ~ProcessSource() = default;

  // With their own children, but without other ranks; newest first.
  virtual std::vector<const SeenProcess*> children_of(const SeenProcess& process) = 0;
  virtual Inspection inspect(const SeenProcess& process, const std::vector<const Thread*>& threads,
                             bool with_tasks) = 0;
};

struct WaitLink {
  const SeenProcess* process = nullptr;
  const Thread* thread = nullptr;
  bool keeps_gil = false;  // from another thread that wants it
};

// Each link waits for the next. The first is the thread that does the rank's work.
using WaitChain = std::vector<WaitLink>;

WaitChain follow_waits(const SeenProcess& rank, ProcessSource& source);

// Goes on from a last link that is now known to wait for one of Python's locks.
void follow_lock(WaitChain& chain, ProcessSource& source);

// It did not run while it was watched, and no timer will wake it.
bool is_blocked(const Thread& thread);

}  // namespace whichrank::host
