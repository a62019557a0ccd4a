#include "cli/run/watcher.h"

#include <fcntl.h>
#include <sys/resource.h>

#include <algorithm>
#include <cstring>
#include <thread>

#include "cli/run/private_folder.h"
#include "cli/run/watch_loop.h"

namespace whichrank::cli {
namespace {

constexpr Seconds kTimeAfterSuccess = 0.5s;
constexpr Seconds kTimeForOwnVerdict = 4s;
constexpr Seconds kTimeForSharedVerdict = 5s;

// A thread that is stuck on a hung mount outlives the process, and would hold the job's standard error and our socket
// open. So the first thread does nothing that can hang, and closes them before it exits.
[[noreturn]] void watch_job(const WatcherOptions& options, const std::vector<OutputTap>& taps, int socket) {
  ::setsid();  // it outlives a kill of the job's process group, to remove the private folder
  const rlimit no_core{0, 0};
  ::setrlimit(RLIMIT_CORE, &no_core);
  // The counters take two descriptors for each rank.
  if (rlimit files{}; ::getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    ::setrlimit(RLIMIT_NOFILE, &files);
  }
  const int messages = ::fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
  close_descriptors([](int descriptor) { return descriptor == STDERR_FILENO; });

  // Without the job's words, `pkill -f train.py` does not take it for the job.
  for (char** word = options.command; *word != nullptr; ++word) std::fill_n(*word, std::strlen(*word), '\0');
  const std::optional<pid_t> job = receive_message<pid_t>(socket, Seconds::max());
  if (!job) ::_exit(0);

  NewsBox news;
  std::thread([&] { ::_exit(watch_until_end(options, taps, *job, messages, news) ? 0 : 1); }).detach();

  while (!is_hung_up(socket)) {
    const std::optional<JobNews> latest = receive_message<JobNews>(socket, Seconds::max());
    if (!latest) continue;
    if (latest->status == 0 && options.shared_folder.empty() && !options.keeps_files()) break;
    news.put(*latest);
  }
  ::close(options.events.inherited.get());
  ::close(messages);
  remove_private_folder(options.private_folder);
  ::close(socket);
  ::_exit(0);
}

}  // namespace

Helper start_watcher(const WatcherOptions& options, const std::vector<OutputTap>& taps) {
  std::vector<int> kept{STDERR_FILENO};
  for (const OutputTap& tap : taps) kept.push_back(tap.descriptor.get());
  kept.push_back(options.events.inherited.get());
  return start_helper(kept, [&](int socket) { watch_job(options, taps, socket); });
}

Seconds time_for_watcher(const WatcherOptions& options, int status) {
  if (status == 0 && !options.keeps_files()) return kTimeAfterSuccess;
  return options.shared_folder.empty() ? kTimeForOwnVerdict : kTimeForSharedVerdict;
}

}  // namespace whichrank::cli
