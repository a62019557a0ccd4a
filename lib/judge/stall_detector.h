#pragma once

#include "lib/judge/job_activity.h"
#include "lib/judge/sampled_stall.h"

namespace whichrank::judge {

// Whether a running job moves, which rank it waits for, and whether that is an alarm.
// Counters and stacks decide. Dumps are the fallback, asked for at the alarm if those name nobody.
class StallDetector {
 public:
  StallDetector(const Rules& rules, Seconds longest_pause);

  // At every update, in any phase.
  void see(PodSpan pods, SteadyTime now);
  // For a job with no failure.
  void update(PodSpan pods, const JobEvidence& evidence, const Now& now);
  // For a job that has failed or ended.
  void abandon();

  // A pause or a stall, or null. It is a new object whenever it says something new.
  const std::shared_ptr<const Verdict>& verdict() const { return verdict_; }
  JobState::Source verdict_source() const { return verdict_source_; }
  SteadyTime verdict_seen_at() const { return verdict_seen_at_; }
  // The last verdict with a culprit that the job was not seen to go on from. It outlasts the processes that it names.
  const std::shared_ptr<const Verdict>& unresolved() const { return unresolved_; }
  bool is_alarm() const { return alarm_began_.has_value(); }
  // The job's alarm time, before any long pause has raised it.
  Seconds alarm_floor() const { return alarm_floor_; }
  // The alarm names nobody yet, and dumps that may do so are on their way.
  bool awaits_dumps(PodSpan pods, SteadyTime now) const;

  // What shows that its next call or its next line of progress is not overdue; `none` if nothing does.
  JobState::Source moves_by() const;
  bool is_moving() const { return moves_by() != JobState::Source::none; }
  // It was moving, and nothing has shown that it stopped. Its reports may only be late.
  bool may_be_moving() const;

  // Ranks that go on beside a stall are no progress of the job.
  std::optional<SteadyTime> last_move() const;

  SamplingDirective directive(SteadyTime now) const;
  std::optional<Verdict> slowdown() const;
  const JobMoves& moves() const { return moves_; }
  const JobActivity& activity() const { return activity_; }
  const stall::Stalls& stalls() const { return stalls_; }
  Seconds still_for() const { return verdict_ ? still_for_ : 0s; }
  const JobTimes& times() const { return times_; }

 private:
  void judge_activity(PodSpan pods, const JobEvidence& evidence, const Now& now);
  void notice_progress(bool stood_still, SteadyTime now);
  void hold(const Verdict& found, Seconds held_for, stall::Stalls::Work work, SteadyTime now);
  void count_time(SteadyTime now);

  const Rules& rules_;
  JobMoves moves_;
  bool is_output_fresh_ = false;  // the pod that printed the last progress would have said so if the next were late
  SampledStall sampled_;
  JobActivity activity_;
  bool has_activity_ = false;
  bool has_new_activity_ = false;
  std::optional<SteadyTime> activity_judged_at_;

  stall::Stalls stalls_;
  std::shared_ptr<const Verdict> verdict_;
  std::shared_ptr<const Verdict> unresolved_;
  JobState::Source verdict_source_ = JobState::Source::none;
  SteadyTime verdict_seen_at_;
  Seconds still_for_{};
  std::optional<SteadyTime> alarm_began_;
  Seconds alarm_floor_{};
  JobTimes times_;
  std::optional<SteadyTime> counted_at_;
};

}  // namespace whichrank::judge
