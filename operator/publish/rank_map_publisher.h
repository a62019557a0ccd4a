#pragma once

#include "operator/jobs/tracked_pod.h"

namespace whichrank::op {

// How often a map that has not changed is written again, so that `jobs` maps take at most a fifth of the budget.
Seconds map_refresh_period(std::size_t jobs, double writes_per_second);

// Keeps the map for `whichrank top` on one pod of an attempt, and on no other.
class RankMapPublisher {
 public:
  // Decides what the annotation should say from now on.
  void update(const DesiredState& desired, Pods pods, Seconds refresh_period, SteadyTime leading_since, const Now& now);
  void write(TrackedPod& tracked, bool is_holder, const Now& now, Writes& writes) const;

 private:
  std::string text_;  // empty until there is something to say
  std::uint64_t hash_ = 0;
  Json content_;  // the map without its times, which change whenever it is written
  SteadyTime compared_at_;
  std::optional<SteadyTime> refresh_at_;
};

}  // namespace whichrank::op
