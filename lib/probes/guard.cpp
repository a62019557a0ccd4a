#include "lib/probes/guard.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <cstring>

#include "lib/base/file.h"

namespace whichrank::probes {

void die_with_parent(int parent) {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (::getppid() != parent) ::_exit(1);
  // A core dump of a process with GPU memory mapped takes minutes.
  const rlimit none{};
  ::setrlimit(RLIMIT_CORE, &none);
}

std::string describe_death(int status) {
  if (WIFSIGNALED(status))
    return fmt::format("was killed by signal {} ({})", WTERMSIG(status), ::strsignal(WTERMSIG(status)));
  return fmt::format("exited with status {}", WEXITSTATUS(status));
}

Result<int> run_guarded(const std::function<int()>& work, Seconds timeout) {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) != 0) return system_error("create", "a pipe");
  const Descriptor from_child(ends[0]);
  const Descriptor to_parent(ends[1]);

  // A container's first process gets only the signals that it handles.
  sigset_t awaited;
  sigset_t before;
  ::sigemptyset(&awaited);
  for (const int signal : {SIGCHLD, SIGTERM, SIGINT}) ::sigaddset(&awaited, signal);
  std::signal(SIGCHLD, SIG_DFL);
  std::signal(SIGPIPE, SIG_IGN);
  ::sigprocmask(SIG_BLOCK, &awaited, &before);

  const pid_t parent = ::getpid();
  const pid_t child = ::fork();
  if (child < 0) return system_error("start", "a process");
  if (child == 0) {
    ::sigprocmask(SIG_SETMASK, &before, nullptr);
    die_with_parent(parent);
    const int result = work();
    // No destructors: a thread may still be stuck in a driver.
    ::_exit(::write(to_parent.get(), &result, sizeof result) == sizeof result ? 0 : 1);
  }

  const timespec limit{.tv_sec = static_cast<time_t>(timeout.count())};
  int status = 0;
  while (::waitpid(child, &status, WNOHANG) == 0) {
    const int signal = ::sigtimedwait(&awaited, nullptr, &limit);
    if (signal == SIGCHLD || (signal < 0 && errno == EINTR)) continue;
    ::kill(child, SIGKILL);
    if (signal > 0) return 128 + signal;
    return Error{fmt::format("it had not finished after {:.0f} s", timeout.count())};
  }
  int result = 0;
  if (::read(from_child.get(), &result, sizeof result) == sizeof result) return result;
  return Error{"it " + describe_death(status)};
}

}  // namespace whichrank::probes
