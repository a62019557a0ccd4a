#pragma once

#include <condition_variable>
#include <mutex>

#include "cli/run/watcher.h"

namespace whichrank::cli {

// Passes the job's news from the first thread to the watcher's.
class NewsBox {
 public:
  void put(const JobNews& news) {
    const std::lock_guard lock(mutex_);
    news_ = news;
    changed_.notify_all();
  }

  // Returns at once if the job has ended.
  JobNews after(Seconds time) {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, time, [&] { return news_.status.has_value(); });
    return news_;
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  JobNews news_;
};

// The watcher's second thread. It reports on the job, judges it while this member leads, and returns once the job has
// ended and all is said. `messages` is the descriptor for its lines. False if the rules cannot be loaded.
bool watch_until_end(const WatcherOptions& options, const std::vector<OutputTap>& taps, pid_t job, int messages,
                     NewsBox& news);

}  // namespace whichrank::cli
