#include "sidecar/supervisor.h"

#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <optional>

#include "lib/base/daemon.h"
#include "lib/base/file.h"

namespace whichrank::sidecar {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr std::chrono::seconds kFirstDelay = 1s;
constexpr std::chrono::seconds kLongestDelay = 5min;
constexpr std::chrono::seconds kSteadyRun = 10min;  // a child that lasted this long was in no crash loop

sigset_t awaited_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGTERM, SIGINT, SIGCHLD}) sigaddset(&signals, signal);
  return signals;
}

bool is_stop(int signal) { return signal == SIGTERM || signal == SIGINT; }

// The next awaited signal, or -1.
int next_signal(std::optional<Clock::time_point> deadline) {
  const sigset_t signals = awaited_signals();
  if (!deadline) return ::sigwaitinfo(&signals, nullptr);
  const std::chrono::nanoseconds left = std::max(*deadline - Clock::now(), Clock::duration::zero());
  const timespec timeout{.tv_sec = left / 1s, .tv_nsec = (left % 1s).count()};
  return ::sigtimedwait(&signals, nullptr, &timeout);
}

// How the child ended, if it has.
std::optional<std::string> reap(pid_t child) {
  int status = 0;
  if (::waitpid(child, &status, WNOHANG) != child) return std::nullopt;
  if (WIFSIGNALED(status)) return fmt::format("was ended by signal {}", WTERMSIG(status));
  return fmt::format("exited with code {}", WEXITSTATUS(status));
}

void stop(pid_t child, Clock::time_point deadline) {
  ::kill(child, SIGTERM);
  while (!reap(child)) {
    if (Clock::now() >= deadline) {
      ::kill(child, SIGKILL);
      return;
    }
    next_signal(deadline);
  }
}

// Why the work ended; nothing if it was told to.
std::optional<std::string> run_once(const std::function<int()>& work, std::chrono::milliseconds stop_within) {
  const pid_t child = ::fork();
  if (child < 0) return system_error("start", "the working process").message;
  if (child == 0) {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    exit_now(work());
  }
  while (!is_stop(next_signal(std::nullopt))) {
    if (const auto end = reap(child)) return "the working process " + *end;
  }
  stop(child, Clock::now() + stop_within);
  return std::nullopt;
}

// False if told to stop meanwhile.
bool wait_until(Clock::time_point deadline) {
  while (Clock::now() < deadline) {
    if (is_stop(next_signal(deadline))) return false;
  }
  return true;
}

}  // namespace

void supervise(const std::function<int()>& work, std::chrono::milliseconds stop_within) {
  // The child inherits the mask, so a SIGTERM that comes before it listens is kept for it.
  const sigset_t signals = awaited_signals();
  ::pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::signal(SIGPIPE, SIG_IGN);

  for (std::chrono::seconds delay = kFirstDelay;; delay = std::min(2 * delay, kLongestDelay)) {
    const Clock::time_point began = Clock::now();
    const std::optional<std::string> end = run_once(work, stop_within);
    if (!end) return;
    if (Clock::now() - began > kSteadyRun) delay = kFirstDelay;
    log(fmt::format("{}; starting it again in {} s", *end, delay.count()));
    if (!wait_until(Clock::now() + delay)) return;
  }
}

}  // namespace whichrank::sidecar
