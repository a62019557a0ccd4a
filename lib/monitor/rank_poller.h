#pragma once

#include <functional>
#include <memory>
#include <mutex>

#include "lib/host/ranks/counter_reader.h"
#include "lib/monitor/source.h"
#include "lib/stall/activity_tracker.h"

namespace whichrank {

// Follows one pod's ranks, a step at a time: their counters always, and their stacks when those stand still. A step
// never waits for stacks, and reads no clock.
class RankPoller {
 public:
  static constexpr Seconds kStackDeadline = 30s;  // a request that is not answered by then has failed
  static constexpr Seconds kStaleAfter = 3s;      // an older Activity no longer says what the ranks do

  struct Options {
    std::string counters;       // the plugin's folder; may be empty
    std::string why_uncounted;  // if it is, as a clause
    // Null if there is no way to read them. It is called on another thread, one call at a time.
    std::function<Result<Activity>(const StackQuery&, const std::stop_token&)> read_stacks;
    std::function<void()> on_urgent_change = [] {};
    Seconds probe_interval = 1s;
    Seconds arrival_span{};  // how far apart the job's pods may report
    bool quote = true;
    bool polls_sparingly = false;  // less often while every rank moves
  };

  struct Reading {
    std::shared_ptr<const Activity> activity;  // null until there is something to say, and when that is stale
    std::optional<SteadyTime> moved_at;        // by the counters
    std::uint64_t urgent_changes = 0;          // grows when others should hear of it at once
  };

  // `on_stacks` is called, on another thread, when the next step has stacks to take.
  RankPoller(Options options, std::function<void()> on_stacks, SteadyTime now);

  void step(const Now& now);
  Seconds poll_interval() const;
  bool awaits_stacks() const { return stacks_.is_open(); }

  // Safe in any thread.
  Reading reading(SteadyTime now) const;

 private:
  struct StackRequest {
    SteadyTime asked_at;
    bool is_probe = false;
  };

  void poll_counters(SteadyTime now);
  void request_stacks(SteadyTime now);
  void take_stacks(Result<Activity> answer, SteadyTime now);
  void drop_stack_request();
  std::string why_uncounted(SteadyTime now) const;
  void publish(Now now);

  const Options options_;
  const SteadyTime began_;
  host::CounterReader counters_;
  stall::ActivityTracker tracker_;
  std::uint64_t generation_ = 0;
  bool have_all_moved_ = false;  // at the last poll
  std::uint64_t published_changes_ = 0;
  std::optional<StackRequest> wanted_;  // the open request, unless its answer is to be dropped
  Source<Result<Activity>> stacks_;

  mutable std::mutex mutex_;
  Reading reading_;
  SteadyTime published_at_;
};

}  // namespace whichrank
