#pragma once

#include <deque>
#include <optional>

#include "lib/base/clock.h"
#include "lib/model/verdict.h"

namespace whichrank::stall {

inline constexpr int kDefaultAlarmSeconds = 300;

struct Straggler {
  Culprit who;
  std::string sentence;
};

// One job's stalls: whether the present one is an alarm, and what the earlier ones say.
class Stalls {
 public:
  // Pauses make a straggler of their culprit unless they may be checkpoints. Without stacks, those are rank 0's.
  enum class Work { unknown, loading_data, other };

  // The job has been seen not to move for `held_for`.
  void hold(const std::vector<Culprit>& culprits, Seconds held_for, SteadyTime now, Work work = Work::unknown);

  // The job moved again, so the stall was a pause.
  void resume(SteadyTime now);

  // The job failed or ended, which teaches nothing.
  void abandon() { present_.reset(); }

  // Of a pause that someone else saw.
  void learn_pause(Seconds seconds);

  bool is_stalled() const { return present_.has_value(); }
  // For how long the job must stand still before that is an alarm.
  Seconds alarm_after(Seconds floor) const;
  bool is_alarm(Seconds floor) const;
  std::optional<Straggler> straggler() const;

  int count() const { return count_; }
  Seconds longest_pause() const { return longest_pause_; }
  Seconds paused_seconds() const { return paused_seconds_; }

 private:
  struct Stall {
    SteadyTime began{};
    Seconds seconds{};
    std::optional<Culprit> culprit;
  };

  std::optional<Stall> present_;
  std::deque<Stall> recent_;
  int count_ = 0;
  Seconds longest_pause_{};
  Seconds paused_seconds_{};
};

}  // namespace whichrank::stall
