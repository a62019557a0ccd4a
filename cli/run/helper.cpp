#include "cli/run/helper.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <filesystem>
#include <limits>

#include "lib/base/text.h"

namespace whichrank::cli {

bool close_descriptors(const std::function<bool(int)>& is_unwanted) {
  std::vector<int> open;
  std::error_code error;
  for (std::filesystem::directory_iterator entry("/proc/self/fd", error), end; !error && entry != end;
       entry.increment(error)) {
    open.push_back(static_cast<int>(parse_int(entry->path().filename().native()).value_or(-1)));
  }
  for (const int descriptor : open) {
    if (!is_unwanted(descriptor)) continue;
    ::close(descriptor);
    // It takes the lowest free number, which is the one just closed.
    if (descriptor <= STDERR_FILENO) ::open("/dev/null", O_RDWR);
  }
  return !error;
}

Helper start_helper(std::vector<int> kept, const std::function<void(int socket)>& body) {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) return {};
  Descriptor ours(ends[0]);
  const Descriptor theirs(ends[1]);
  const pid_t pid = ::fork();
  if (pid < 0) return {};
  if (pid > 0) return {pid, std::move(ours)};

  // An exception must end the child, and not unwind into its parent's code.
  [&]() noexcept {
    kept.push_back(theirs.get());
    if (close_descriptors([&](int descriptor) { return std::ranges::find(kept, descriptor) == kept.end(); }))
      body(theirs.get());
  }();
  ::_exit(0);
}

bool send_bytes(int socket, const void* bytes, std::size_t size) {
  return ::send(socket, bytes, size, MSG_NOSIGNAL | MSG_DONTWAIT) == static_cast<ssize_t>(size);
}

bool receive_bytes(int socket, void* bytes, std::size_t size, Seconds time_limit) {
  pollfd wanted{.fd = socket, .events = POLLIN};
  return socket >= 0 && ::poll(&wanted, 1, poll_milliseconds(time_limit)) == 1 &&
         ::recv(socket, bytes, size, MSG_DONTWAIT) == static_cast<ssize_t>(size);
}

bool is_hung_up(int socket) {
  pollfd wanted{.fd = socket};
  return ::poll(&wanted, 1, 0) == 1;
}

char process_state(pid_t pid) {
  const std::string stat = read_file("/proc/" + std::to_string(pid) + "/stat").value_or("");
  const std::size_t end_of_name = stat.rfind(") ");
  return end_of_name == std::string::npos ? '\0' : stat[end_of_name + 2];
}

// By each thread's list of children, so that it costs the same however many other processes the node runs.
std::vector<int> process_tree_of(int root) {
  std::vector<int> pids{root};
  for (std::size_t i = 0; i < pids.size(); ++i) {
    std::error_code error;
    for (std::filesystem::directory_iterator thread("/proc/" + std::to_string(pids[i]) + "/task", error), end;
         !error && thread != end; thread.increment(error)) {
      for (const std::string& child : split(read_file(thread->path() / "children").value_or(""), ' '))
        pids.push_back(static_cast<int>(parse_int(child).value_or(0)));
    }
  }
  return pids;
}

int poll_milliseconds(Seconds time) {
  const double milliseconds = std::ceil(std::max(time, Seconds()) / 1ms);
  return milliseconds < std::numeric_limits<int>::max() ? static_cast<int>(milliseconds) : -1;
}

}  // namespace whichrank::cli
