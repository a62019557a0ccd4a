// Preloaded into whichrank-inspect. At the first read of a thread's stack, it prints that thread's line from /proc and
// sends the inspector the signal in FAULT_SIGNAL.

#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>

extern "C" ssize_t fault(pid_t tid) __asm__("process_vm_readv");

ssize_t fault(pid_t tid) {
  char text[1024];
  std::snprintf(text, sizeof text, "/proc/%d/stat", tid);
  const ssize_t size = ::read(::open(text, O_RDONLY), text, sizeof text);
  const char* signal = std::getenv("FAULT_SIGNAL");
  if (signal && size > 0 && ::write(STDOUT_FILENO, text, size) == size)
    std::raise(static_cast<int>(std::strtol(signal, nullptr, 10)));
  return -1;
}
