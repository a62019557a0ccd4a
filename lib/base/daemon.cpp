#include "lib/base/daemon.h"

#include <fmt/core.h>
#include <link.h>
#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <condition_variable>
#include <csignal>
#include <cstdio>
#include <span>
#include <thread>

#include "lib/base/text.h"

namespace whichrank {

std::stop_token stop_on_signal() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::signal(SIGPIPE, SIG_IGN);

  const std::stop_source source;
  std::thread([signals, source] {
    int received = 0;
    sigwait(&signals, &received);
    source.request_stop();
  }).detach();
  return source.get_token();
}

bool sleep_for(double seconds, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, std::chrono::duration<double>(seconds), [] { return false; });
  return !stop.stop_requested();
}

void release_start_up_memory() {
  ::malloc_trim(0);
  ::dl_iterate_phdr(
      [](dl_phdr_info* object, std::size_t, void*) {
        const auto page = static_cast<std::uintptr_t>(::sysconf(_SC_PAGESIZE));
        for (const auto& segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
          if (segment.p_type != PT_LOAD || (segment.p_flags & PF_W) != 0) continue;  // only these equal their file
          const std::uintptr_t start = object->dlpi_addr + segment.p_vaddr;
          const std::uintptr_t first = (start + page - 1) / page * page;
          const std::uintptr_t last = (start + segment.p_filesz) / page * page;
          // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as numbers
          if (first < last) ::madvise(reinterpret_cast<void*>(first), last - first, MADV_DONTNEED);
        }
        return 0;
      },
      nullptr);
}

void log(std::string_view message) {
  std::fputs(fmt::format("{}: {}\n", program_invocation_short_name, printable(message)).c_str(), stderr);
}

void exit_now(int status) {
  std::fflush(nullptr);
  std::_Exit(status);
}

}  // namespace whichrank
