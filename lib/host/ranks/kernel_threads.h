#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "lib/base/clock.h"

// A process's threads, as the kernel shows them.
namespace whichrank::host {

struct KernelThread {
  int tid = 0;        // in our PID namespace
  int inner_tid = 0;  // in its own
  std::string name;
  char state = 'R';
  std::int64_t sleeps = 0;  // times that it has given up its processor
  std::int64_t preemptions = 0;
};

std::vector<KernelThread> read_kernel_threads(int pid);

Seconds age_of_thread(int pid, int tid);

// Whether the thread `tid` is the one that its process knows by that pthread_t.
bool has_pthread_id(int tid, std::uint64_t id);

// What a thread does at one moment.
struct KernelState {
  enum class Kind : std::uint8_t {
    running,
    blocked,  // on a socket or the like, which is also how a rank waits for others
    locked,   // on a lock or a condition, of which the same is true
    busy,     // on a file or a pipe
    timer,
    child,  // it waits for one to end
    stopped,
  };
  Kind kind = Kind::running;
  std::string doing;      // "reading a file"
  int awaited_child = 0;  // its pid in the thread's own namespace, if the call names one
  bool is_uninterruptible = false;
  bool awaits_file_lock = false;
};

KernelState read_kernel_state(int pid, const KernelThread& thread);

}  // namespace whichrank::host
