#pragma once

#include "lib/judge/job_moves.h"
#include "lib/judge/judgement.h"

namespace whichrank::judge {

// Whether the pods' dumps and RAS reports show a stall.
class SampledStall {
 public:
  void see(const PodView& view);
  bool has_moved(const JobMoves& moves) const;
  void abandon();

  // Returns for how long the samples have been unchanged; empty if they do not show that now.
  std::optional<Seconds> update(const Rules& rules, PodSpan pods, const JobMoves& moves, const Now& now);

  const std::optional<Verdict>& verdict() const { return verdict_; }

 private:
  // Some pod's samples are unchanged.
  struct Held {
    SteadyTime since{};
    SteadyTime quiet_since{};
    bool complete = false;  // no other pod's are awaited
  };

  void judge(const Rules& rules, PodSpan pods, const JobMoves& moves, const Now& now);

  std::optional<Held> held_;
  SteadyTime judged_at_{};
  bool has_news_ = false;
  std::optional<Verdict> verdict_;
};

}  // namespace whichrank::judge
