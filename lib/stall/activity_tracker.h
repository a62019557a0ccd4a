#pragma once

#include <map>
#include <set>

#include "lib/model/activity.h"
#include "lib/stall/gpu_use_tracker.h"
#include "lib/stall/pace.h"

namespace whichrank::stall {

// Follows one pod's counters and stacks over time, and decides when stacks are worth reading. It does no I/O.
//
// A rank is still once its own counters have not moved for kLeastPatience. The pod is overdue once no rank's have for
// unusually long. Stacks are read of an overdue pod, and else only of still ranks: while others move, or if they sleep.
class ActivityTracker {
 public:
  static constexpr Seconds kLeastPatience = Pace::kNcclCalls.least;
  // How long a standstill's report waits for its stacks. With them, the first verdict has the line of code, and a
  // server that waits for requests is not taken for stalled. Later ones follow when they come.
  static constexpr Seconds kWaitForStacks = 0.7s;

  // A probe only asks whether each rank's main thread has run, and comes every `probe_interval`.
  enum class Need { nothing, probe, stacks };
  explicit ActivityTracker(Seconds probe_interval) : probe_interval_(probe_interval) {}

  // `moved` has each counted process, by its pid.
  void on_counters(bool has_ranks, const std::map<int, bool>& moved, SteadyTime now);
  // A rank's process came or went.
  void on_new_processes(SteadyTime now);

  Need need(SteadyTime now) const;
  // `counted` are the ranks that the counters know.
  StackQuery query(std::map<int, StackQuery::Rank> counted, Need need, SteadyTime now) const;
  void on_probe(const Activity& answer, SteadyTime now);
  void on_stacks(Activity answer, SteadyTime asked_at, SteadyTime now);

  bool counters_move(SteadyTime now) const { return has_ranks_ && !is_overdue(now); }
  bool is_overdue(SteadyTime now) const;
  // Every rank has moved since then, so an answer would place them where they no longer are.
  bool have_all_moved_since(SteadyTime asked_at) const;
  std::optional<SteadyTime> moved_at() const { return moved_at_; }
  const std::set<int>& still_pids() const { return still_; }
  bool has_stacks() const { return !ranks_.empty(); }

  // Joins what it knows to the counters' `ranks`.
  Activity activity(std::vector<RankActivity> ranks, const Now& now) const;

  // Grows when others should hear of the activity at once.
  std::uint64_t urgent_changes() const { return urgent_changes_; }

 private:
  // A rank since its counters last moved.
  struct Tracked {
    RankActivity rank;  // without a stack if it has only been probed
    SteadyTime ran_at;  // it has not run since
    SteadyTime unchanged_since;
    SteadyTime confirmed_at;
    int samples = 0;
    int equal_samples = 0;
    int samples_until_inspection = 0;
    bool is_sampled_asleep = false;
  };

  void see_ranks_move(const std::map<int, bool>& moved, SteadyTime now);
  bool has_moved_since(int pid, SteadyTime time) const;
  bool has_rank_left_behind() const;
  bool has_waited_for_stacks(SteadyTime now) const;
  bool is_settled(const Tracked& tracked) const;
  bool is_due_for_inspection(const Tracked& tracked) const;
  bool is_worth_telling(SteadyTime now) const;
  Tracked with_sample(RankActivity rank, const Tracked* last, SteadyTime now) const;
  void prompt_sample(SteadyTime now);
  Seconds next_interval(Seconds cost, SteadyTime now) const;

  Seconds probe_interval_;
  Pace pace_{Pace::kNcclCalls};
  GpuUseTracker gpu_use_;
  bool has_ranks_ = false;
  std::optional<SteadyTime> moved_at_;
  std::map<int, SteadyTime> moved_at_by_pid_;
  std::set<int> still_;
  int moves_ = 0;
  bool was_overdue_ = false;
  bool is_reported_without_stacks_ = false;

  std::map<int, Tracked> ranks_;  // by pid
  bool lacks_ranks_ = false;      // the last sample was cut to fit
  std::string unwatched_;
  int failed_samples_ = 0;
  int samples_ = 0;           // since the counters last moved
  bool is_prompted_ = false;  // a probe or the last sample has asked for the next
  SteadyTime sample_due_;
  SteadyTime sample_allowed_;
  SteadyTime probe_due_;
  std::uint64_t urgent_changes_ = 0;
};

}  // namespace whichrank::stall
