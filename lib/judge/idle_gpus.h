#pragma once

#include "lib/judge/waste.h"

namespace whichrank::judge {

// Finds the pods that hold GPUs while fresh readings show that their processes neither use those nor work towards it.
class IdleGpus {
 public:
  // What the stall detector knows.
  struct Job {
    std::optional<SteadyTime> moved_at;
    bool is_moving = false;
    bool will_be_sampled = false;  // its pods are asked for dumps at the alarm, which shows whether ranks listen
    Seconds alarm{};
  };

  // At every update.
  std::optional<Waste> find(PodSpan pods, const Job& job, const Now& now);

 private:
  std::optional<SteadyTime> prepared_at_;  // when a pod was last starting, or at work while no GPU was in use
  std::optional<SteadyTime> used_from_;    // since when some pod has been using its GPUs
};

// Whether the pod's GPUs are seen to be in use, or it has printed progress since `time`.
bool uses_gpus_again(const PodView& view, SteadyTime time);

// Whether the pod is a server or a notebook, and fresh readings show that its processes only wait,
// and not for other ranks.
bool is_idle_service(const PodView& view);

// `waste` must be of this update.
Verdict explain_idle_gpus(const Waste& waste, WallTime now);

}  // namespace whichrank::judge
