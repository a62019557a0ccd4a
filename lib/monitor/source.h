#pragma once

#include <condition_variable>
#include <functional>
#include <future>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>

#include "lib/base/clock.h"

namespace whichrank {

// Evidence whose reading may block: on a mount, an agent or a socket. A request is read on a thread that ends with it,
// so the caller never waits, and no source can hold up another. For one caller's thread.
template <typename Answer>
class Source {
 public:
  // `on_answer` is called on the reading thread, once poll() has something to return. It must not block.
  explicit Source(std::function<void()> on_answer) : on_answer_(std::move(on_answer)) {}

  // Does nothing while a request is open, so a reading that hangs costs one thread.
  void request(std::function<Answer(const std::stop_token&)> read, SteadyTime deadline) {
    if (is_open()) return;
    std::packaged_task<Answer(const std::stop_token&)> task(std::move(read));
    answer_ = task.get_future();
    deadline_ = deadline;
    thread_ = std::jthread([this, task = std::move(task)](const std::stop_token& stop) mutable {
      task(stop);
      on_answer_();
    });
  }

  // The answer, once, even if it is late. That closes the request.
  std::optional<Answer> poll() {
    if (!is_open() || answer_.wait_for(0s) != std::future_status::ready) return std::nullopt;
    thread_.join();
    return answer_.get();
  }

  // Asks the reading to return at once. The request stays open until it has.
  void interrupt() { thread_.request_stop(); }

  bool is_open() const { return answer_.valid(); }
  bool is_late(SteadyTime now) const { return is_open() && now >= deadline_; }

 private:
  const std::function<void()> on_answer_;
  std::future<Answer> answer_;
  SteadyTime deadline_;
  std::jthread thread_;
};

// Lets a loop sleep until one of its sources has something for it.
class Wakeup {
 public:
  // Safe in any thread. It is not lost if nobody waits yet.
  void notify() {
    const std::lock_guard lock(mutex_);
    is_notified_ = true;
    changed_.notify_all();
  }

  // Returns false if a stop is asked for.
  bool wait_for(Seconds limit, const std::stop_token& stop = {}) {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, stop, limit, [&] { return is_notified_; });
    is_notified_ = false;
    return !stop.stop_requested();
  }

 private:
  std::mutex mutex_;
  std::condition_variable_any changed_;
  bool is_notified_ = false;
};

}  // namespace whichrank
