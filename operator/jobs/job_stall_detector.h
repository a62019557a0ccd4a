#pragma once

#include <map>

#include "lib/base/clock.h"
#include "lib/stall/stalls.h"
#include "operator/jobs/attempt_context.h"
#include "operator/jobs/tracked_pod.h"

namespace whichrank::op {

// Joins the pods' pulses into one view of a running job: when to take samples, and whether they show a stall.
class JobStallDetector {
 public:
  // `before` is the same pod's last pulse, if there was one.
  void on_report(const ProgressReport& progress, const ProgressReport* before);
  SamplingDirective directive() const;

  // For a job with no failure. Returns true if the verdict or the alarm changed.
  bool update(TrackedPods& pods, const AttemptContext& context, const Now& now);

  // For a job that has failed.
  void abandon();

  const std::optional<Verdict>& verdict() const { return verdict_; }
  // It has printed progress, and the next is not overdue.
  bool is_moving() const { return printed_at_ && !is_quiet(); }
  bool is_alarm() const { return alarm_; }
  const stall::Stalls& stalls() const { return stalls_; }
  std::optional<SteadyTime> last_move() const { return std::max(printed_at_, changed_at_); }

 private:
  // Some pod's samples are unchanged.
  struct Held {
    SteadyTime since{};
    SteadyTime quiet_since{};
    bool complete = false;  // no other pod's are awaited
  };

  bool is_quiet() const { return quiet_since_ > printed_at_; }
  bool is_held(const TrackedPod& tracked) const;
  void judge(TrackedPods& pods, const AttemptContext& context, bool complete);

  std::optional<SteadyTime> printed_at_;
  std::optional<SteadyTime> changed_at_;
  std::optional<SteadyTime> quiet_since_;
  std::optional<Held> held_;
  SteadyTime judged_at_{};
  bool has_news_ = false;

  stall::Stalls stalls_;
  std::optional<Verdict> verdict_;
  bool alarm_ = false;
};

}  // namespace whichrank::op
