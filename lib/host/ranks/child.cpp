#include "lib/host/ranks/child.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/select.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <thread>

#include "lib/base/daemon.h"
#include "lib/base/file.h"

namespace whichrank::host {
namespace {

constexpr std::size_t kMostChildOutput = 2 << 20;
constexpr Seconds kChildExitTime = 1s;

// Our connections and pipes must not be held by a process that may be stuck, or that a pod can see.
bool keep_only(int output, int kept) {
  if (::dup2(output, STDOUT_FILENO) < 0 || ::dup2(output, STDERR_FILENO) < 0) return false;
  if (kept >= 0 && ::dup2(kept, kKeptDescriptor) < 0) return false;
  const int first = kept >= 0 ? kKeptDescriptor + 1 : kKeptDescriptor;
  if (::close_range(first, ~0U, 0) != 0) {
    for (int descriptor = first; descriptor < FD_SETSIZE; ++descriptor) ::close(descriptor);
  }
  return true;
}

// False if the other end was still open at the deadline.
bool read_until(const Descriptor& pipe, SteadyTime deadline, std::string& text) {
  std::array<char, 16 << 10> buffer{};
  for (pollfd wanted{.fd = pipe.get(), .events = POLLIN}; text.size() < kMostChildOutput;) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - steady_now());
    const int ready = ::poll(&wanted, 1, static_cast<int>(std::max<std::int64_t>(left.count(), 0)));
    if (ready < 0 && errno == EINTR) continue;
    if (ready <= 0) return false;
    const ssize_t got = ::read(pipe.get(), buffer.data(), buffer.size());
    if (got <= 0) return true;
    text.append(buffer.data(), got);
  }
  return false;
}

bool has_exited(pid_t child, int& status) {
  for (const SteadyTime deadline = steady_now() + kChildExitTime; steady_now() < deadline; sleep_for(200us)) {
    if (::waitpid(child, &status, WNOHANG) != 0) return true;
  }
  return false;
}

}  // namespace

Result<ChildOutcome> run_in_child(const std::function<void()>& work, Seconds time_limit, int kept) {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) return system_error("create", "a pipe");
  const Descriptor output(ends[0]);
  const pid_t child = ::_Fork();
  if (child == 0) {
    ::setsid();
    if (!keep_only(ends[1], kept)) ::_exit(1);
    work();
    ::_exit(0);
  }
  ::close(ends[1]);
  if (child < 0) return system_error("start", "a process");

  ChildOutcome outcome;
  outcome.has_ended =
      read_until(output, steady_now() + time_limit, outcome.output) && has_exited(child, outcome.status);
  if (outcome.has_ended) return outcome;
  ::kill(child, SIGKILL);  // it may not have its session yet
  ::kill(-child, SIGKILL);
  std::thread([child] { ::waitpid(child, nullptr, 0); }).detach();
  return outcome;
}

}  // namespace whichrank::host
