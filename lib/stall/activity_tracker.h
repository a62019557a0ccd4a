#pragma once

#include <map>

#include "lib/model/activity.h"
#include "lib/stall/pace.h"

namespace whichrank::stall {

// Follows one pod's counters and stacks over time, and decides when stacks are worth reading. It does no I/O.
class ActivityTracker {
 public:
  static constexpr Seconds kLeastPatience = Pace::kNcclCalls.least;
  // How long a standstill's report waits for its stacks. With them, the first verdict has the line of code, and a
  // server that waits for requests is not taken for stalled. Later ones follow when they come.
  static constexpr Seconds kWaitForStacks = 0.7s;

  // A probe only asks whether each rank's main thread has run, and comes every `probe_interval`.
  enum class Need { nothing, probe, stacks };
  explicit ActivityTracker(Seconds probe_interval) : probe_interval_(probe_interval) {}

  void on_counters(bool has_ranks, bool moved, SteadyTime now);
  // A rank's process came or went.
  void on_new_processes(SteadyTime now);

  Need need(SteadyTime now) const;
  void on_probe(const Activity& answer, SteadyTime now);
  void on_stacks(Activity answer, Seconds cost, SteadyTime now);

  bool counters_move(SteadyTime now) const { return has_ranks_ && !is_overdue(now); }
  bool is_overdue(SteadyTime now) const;
  std::optional<SteadyTime> moved_at() const { return moved_at_; }
  std::vector<int> pids() const;

  // Joins what it knows to the counters' `ranks`.
  Activity activity(std::vector<RankActivity> ranks, const Now& now) const;

  // Grows when others should hear of the activity at once.
  std::uint64_t urgent_changes() const { return urgent_changes_; }

 private:
  struct Tracked {
    RankActivity rank;
    SteadyTime ran_at;  // it has not run since
    SteadyTime unchanged_since;
    SteadyTime confirmed_at;
    int equal_samples = 0;
    bool is_sampled_asleep = false;
  };

  bool has_waited_for_stacks(SteadyTime now) const;
  bool is_settled(const Tracked& tracked) const;
  bool is_any_settled() const;
  Seconds next_interval(Seconds cost, SteadyTime now) const;

  Seconds probe_interval_;
  Pace pace_{Pace::kNcclCalls};
  bool has_ranks_ = false;
  std::optional<SteadyTime> moved_at_;
  int moves_ = 0;
  bool is_reported_without_stacks_ = false;

  std::map<int, Tracked> ranks_;  // by pid
  bool lacks_ranks_ = false;      // the last sample was cut to fit
  std::string unwatched_;
  int failed_samples_ = 0;
  int samples_ = 0;  // since the counters last moved
  SteadyTime sample_due_;
  SteadyTime sample_allowed_;
  SteadyTime probe_due_;
  std::uint64_t urgent_changes_ = 0;
};

}  // namespace whichrank::stall
