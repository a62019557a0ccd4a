#include "lib/host/ranks/counter_handover.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <algorithm>

#include "lib/base/unix_socket.h"
#include "lib/host/ranks/proc_files.h"
#include "lib/model/counter_file.h"

namespace whichrank::host {
namespace {

constexpr int kFirstHandoverMilliseconds = 2000;

// It never asks the file's own file system, which may be a tenant's and hang.
dev_t device_of(const Descriptor& file) {
  struct statx status{};
  if (::statx(file.get(), "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, 0, &status) != 0) return 0;
  return makedev(status.stx_dev_major, status.stx_dev_minor);
}

// The process can put another file under that number at any moment. So it is pinned, checked, and only then opened.
Descriptor open_if_memfd(const std::string& path) {
  static const dev_t of_memfds = device_of(Descriptor(::memfd_create("probe", MFD_CLOEXEC)));
  const Descriptor pinned(::open(path.c_str(), O_PATH | O_CLOEXEC));
  if (!pinned || device_of(pinned) != of_memfds) return Descriptor();
  return Descriptor(::open(fmt::format("/proc/self/fd/{}", pinned.get()).c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
}

}  // namespace

bool is_locked(const Descriptor& file) {
  struct flock whole{};
  whole.l_type = F_RDLCK;
  return ::fcntl(file.get(), F_GETLK, &whole) == 0 && whole.l_type != F_UNLCK;
}

bool is_same_file(const Descriptor& a, const Descriptor& b) {
  struct stat first{};
  struct stat second{};
  return ::fstat(a.get(), &first) == 0 && ::fstat(b.get(), &second) == 0 && first.st_dev == second.st_dev &&
         first.st_ino == second.st_ino;
}

std::vector<Descriptor> open_sealed_counters(const std::vector<int>& pids) {
  std::vector<Descriptor> files;
  for (const int pid : pids) {
    for (const int number : numbers_in(fmt::format("/proc/{}/fd", pid))) {
      if (!proc_link(pid, fmt::format("fd/{}", number)).starts_with(counter_file::kSealedMemoryLink)) continue;
      Descriptor file = open_if_memfd(fmt::format("/proc/{}/fd/{}", pid, number));
      // A rank's forked workers have its descriptor too.
      const auto is_it = [&](const Descriptor& other) { return is_same_file(file, other); };
      if (file && is_locked(file) && std::ranges::none_of(files, is_it)) files.push_back(std::move(file));
      if (files.size() == counter_file::kFiles) return files;
    }
  }
  return files;
}

CounterHandover::CounterHandover(const std::string& folder) : path_(folder + "/" + counter_file::kHandoverSocket) {}

std::vector<Descriptor> CounterHandover::receive() {
  if (!socket_ && ::access(path_.c_str(), F_OK) == 0) socket_ = connect_to(path_);
  if (std::exchange(is_first_, false) && socket_) {
    pollfd wanted{.fd = socket_.get(), .events = POLLIN};
    ::poll(&wanted, 1, kFirstHandoverMilliseconds);
  }
  std::vector<Descriptor> files;
  while (socket_ && files.size() < counter_file::kFiles) {
    std::optional<std::vector<Descriptor>> more = receive_files(socket_);
    if (!more) break;
    std::ranges::move(*more, std::back_inserter(files));
  }
  return files;
}

}  // namespace whichrank::host
