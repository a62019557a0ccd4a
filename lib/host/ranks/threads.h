#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "lib/host/ranks/kernel_threads.h"
#include "lib/host/ranks/processes.h"

// What was seen of one process's threads, by the kernel and by their stacks.
namespace whichrank::host {

// What is not known is empty, or 0.
struct Frame {
  std::string function;
  std::string file;
  std::int64_t line = 0;
  std::string module;     // of a native frame
  bool is_users = false;  // and not a library's
};
using Frames = std::vector<Frame>;  // innermost first

struct Thread {
  int tid = 0;  // in our PID namespace
  int inner_tid = 0;
  std::uint64_t id = 0;  // its pthread_t
  std::string name;
  bool is_main = false;
  bool is_caller = false;     // it made the last call of NCCL
  bool is_autograds = false;  // by its name in the kernel
  bool holds_gil = false;
  Frames frames;  // Python's

  KernelState kernel;
  bool is_asleep = false;  // it did not run while it was watched
  std::int64_t wakes = 0;  // times that it fell asleep meanwhile
  bool is_new = false;     // it was started as its rank stopped
  // It is older, and has been asleep almost from its start while the rank went on, as a listener or a log's reader is.
  bool is_dormant = false;
};

struct SeenProcess {
  ProcessInfo info;
  std::string name;
  std::vector<Thread> threads;  // never empty: the main one, Python's others from the newest, and then the rest

  const Thread& main() const { return threads.front(); }
};

}  // namespace whichrank::host
