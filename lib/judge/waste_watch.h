#pragma once

#include "lib/judge/idle_gpus.h"
#include "lib/judge/stall_detector.h"

namespace whichrank::judge {

// Gives GpusIdle or LossNaN on fresh evidence, and takes it back only on evidence of the opposite. Evidence that is
// missing, as after a watcher's restart, changes nothing.
class WasteWatch {
 public:
  // At every update, in any phase.
  void see(PodSpan pods, const JobEvidence& evidence, const StallDetector& detector, const JobStatus& status,
           const Now& now);

  struct News {
    Verdict verdict;
    WallTime began;
  };
  // The verdict to give, unless there is none or `standing` says it well enough.
  std::optional<News> news(const std::optional<Standing>& standing, const Now& now);
  // The failure's verdict with a sentence on the GPUs that its pods still hold, if it lacks one.
  std::optional<Verdict> with_idle_gpus(const Verdict& failure);

  bool is_cleared(const Standing& standing, PodSpan pods, const Now& now);
  // When the NaN steps ended, if this update has cleared LossNaN.
  std::optional<WallTime> nan_ended_at() const { return nan_ended_at_; }
  // The whole job is seen to waste its GPUs for this reason now, and its pods ask to be ended for that.
  bool may_be_ended(std::string_view reason) const;

 private:
  void see_rest(PodSpan pods, const StallDetector& detector, WallTime now);

  IdleGpus idle_;
  std::optional<Waste> found_;
  std::optional<SteadyTime> worded_at_;
  std::optional<WallTime> finite_from_;  // the first finite loss that was heard of since LossNaN
  std::optional<WallTime> nan_ended_at_;
  // Of a job that may idle. It rests once it has printed no NaN step for the alarm time, and neither moves nor hangs.
  std::optional<WallTime> calm_from_;    // since when it has been heard, and has neither moved nor hung
  std::optional<WallTime> rests_since_;  // empty unless it rests now
  WallTime rested_at_;                   // when it last did
  std::string idle_sentence_;            // for a failure
};

// One pod of a job that asks to be ended has its deadline. The job cannot go on then, so the rest get theirs too.
bool is_being_ended(PodSpan pods);

}  // namespace whichrank::judge
