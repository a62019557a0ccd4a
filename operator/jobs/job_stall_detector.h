#pragma once

#include "lib/stall/job_activity.h"
#include "operator/jobs/sampled_stall.h"

namespace whichrank::op {

// One view of a running job: whether it moves, which rank it waits for, and whether that is an alarm.
// Counters and stacks decide. Dumps are the fallback, asked for at the alarm if those name nobody.
class JobStallDetector {
 public:
  // The job's time since it first moved.
  struct Times {
    Seconds progress{};
    Seconds waiting{};  // in pauses, and for a straggler
    Seconds stalled{};  // in alarms
  };

  // `before` is the same pod's last report, if there was one.
  void on_report(const ProgressReport& progress, const ProgressReport* before);
  void on_activity(const stall::ReportedActivity& reported);
  SamplingDirective directive(const JobPolicy& policy, SteadyTime now) const;

  // For a job with no failure. Returns true if the verdict or the alarm changed.
  bool update(TrackedPods& pods, Seconds heartbeat, const AttemptContext& context, const Now& now);

  // For a job that has failed.
  void abandon();

  const std::optional<Verdict>& verdict() const { return verdict_; }
  // Its next call or its next line of progress is not overdue.
  bool is_moving() const { return activity_.is_moving() || (moves_.printed_at && !moves_.is_quiet() && !verdict_); }
  // A pod's counters have stood for as long as a job gets to step on after an error, and nothing has moved since.
  // Unlike is_moving(), this is kept up while a failure is being collected.
  bool has_long_stood_still() const { return long_still_at_ > moves_.last(); }
  bool is_alarm() const { return alarm_; }
  // The alarm names nobody yet, and dumps that may do so are on their way.
  bool awaits_dumps(const TrackedPods& pods, SteadyTime now) const;
  const stall::Stalls& stalls() const { return stalls_; }
  std::optional<SteadyTime> last_move() const { return moves_.last(); }
  std::optional<stall::Straggler> straggler() const;
  const RankMap& rank_map() const { return activity_.map(); }
  const Times& times() const { return times_; }

 private:
  void judge_activity(const TrackedPods& pods, Seconds heartbeat, const Now& now);
  void count_time(SteadyTime now);

  JobMoves moves_;
  SampledStall sampled_;
  stall::JobActivity activity_;
  bool has_activity_ = false;
  bool has_new_activity_ = false;
  SteadyTime activity_judged_at_;
  std::optional<SteadyTime> long_still_at_;

  stall::Stalls stalls_;
  std::optional<Verdict> verdict_;
  bool alarm_ = false;
  SteadyTime alarm_began_;
  std::optional<Seconds> alarm_floor_;  // unknown until the first update
  Times times_;
  std::optional<SteadyTime> counted_at_;
};

}  // namespace whichrank::op
