#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <thread>

#include "lib/host/ranks/counter_reader.h"
#include "lib/stall/activity_tracker.h"

namespace whichrank {

// Follows one pod's ranks on a thread of its own: their counters always, and their stacks when those stand still.
class RankMonitor {
 public:
  struct Options {
    std::string counters;       // the plugin's folder; may be empty
    std::string why_uncounted;  // if it is, as a clause
    // Null if there is no way to read them.
    std::function<Result<Activity>(const StackQuery&, const std::stop_token&)> read_stacks;
    std::function<void()> on_news = [] {};
    Seconds probe_interval = 1s;
    Seconds arrival_span{};  // how far apart the job's pods may report
    bool quote = true;
  };

  struct Reading {
    std::shared_ptr<const Activity> activity;  // null until there is something to say
    std::optional<SteadyTime> moved_at;        // by the counters
    std::uint64_t news = 0;                    // grows when others should hear of it at once
  };

  explicit RankMonitor(Options options);

  Reading reading() const;

 private:
  void step(const std::stop_token& stop);
  bool look_at_stacks(const std::stop_token& stop);
  std::string why_uncounted() const;
  void publish();

  const Options options_;
  host::CounterReader counters_;
  stall::ActivityTracker tracker_;
  std::uint64_t generation_ = 0;
  const SteadyTime began_ = steady_now();
  SteadyTime published_at_;
  mutable std::mutex mutex_;
  Reading reading_;
  std::jthread thread_;
};

}  // namespace whichrank
