#pragma once

#include "operator/jobs/attempt_context.h"
#include "operator/jobs/tracked_pod.h"

namespace whichrank::op {

// When any pod last saw its job move.
struct JobMoves {
  std::optional<SteadyTime> printed_at;
  std::optional<SteadyTime> changed_at;  // counters, stacks or samples
  std::optional<SteadyTime> quiet_since;

  bool is_quiet() const { return quiet_since > printed_at; }
  std::optional<SteadyTime> last() const { return std::max(printed_at, changed_at); }
};

// Judging costs more in a larger job, so it is done less often.
Seconds rejudge_interval(std::size_t pods);

// Whether the pods' dumps and RAS reports show a stall.
class SampledStall {
 public:
  void on_news() { has_news_ = true; }
  bool has_moved(const JobMoves& moves) const;
  void abandon();

  // Returns for how long the samples have been unchanged; empty if they do not show that now.
  std::optional<Seconds> update(TrackedPods& pods, const JobMoves& moves, const AttemptContext& context,
                                const Now& now);

  const std::optional<Verdict>& verdict() const { return verdict_; }

 private:
  // Some pod's samples are unchanged.
  struct Held {
    SteadyTime since{};
    SteadyTime quiet_since{};
    bool complete = false;  // no other pod's are awaited
  };

  void judge(TrackedPods& pods, const JobMoves& moves, const AttemptContext& context);

  std::optional<Held> held_;
  SteadyTime judged_at_{};
  bool has_news_ = false;
  std::optional<Verdict> verdict_;
};

}  // namespace whichrank::op
