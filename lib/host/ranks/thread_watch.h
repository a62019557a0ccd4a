#pragma once

#include "lib/base/clock.h"
#include "lib/host/ranks/threads.h"
#include "lib/model/activity.h"

namespace whichrank::host {

// A thread that does not run for this long is asleep. One that waits for the GIL wakes every 5 ms.
inline constexpr Seconds kWatchTime = 80ms;

// Sees which of a process's threads run. Its stacks are read meanwhile, so those of the others are exact.
class ThreadWatch {
 public:
  explicit ThreadWatch(const ProcessInfo& process);

  // Waits for the rest of kWatchTime. Unless `with_all` is set, only threads that a wait may lead to, or that are in
  // state D, get a KernelState.
  SeenProcess finish(std::vector<Thread> python, const StackQuery::Rank& rank, bool with_all) const;

 private:
  void measure(Thread& thread, const KernelThread& now, bool with_all) const;

  ProcessInfo process_;
  std::vector<KernelThread> before_;
  SteadyTime began_;
};

}  // namespace whichrank::host
