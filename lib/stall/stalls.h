#pragma once

#include <deque>
#include <optional>

#include "lib/model/verdict.h"

namespace whichrank::stall {

inline constexpr int kDefaultAlarmSeconds = 300;

struct Straggler {
  Culprit who;
  int times = 0;
  double seconds = 0;
};

// "Rank 2 (pod llm-0) kept the others waiting in 3 of the job's last pauses, for 24 s in all."
std::string to_text(const Straggler& straggler);

// One job's stalls: whether the present one is an alarm, and what the earlier ones say.
class Stalls {
 public:
  // Samples show that the job has not moved for `held_for` seconds.
  void hold(const std::vector<Culprit>& culprits, double held_for, double now);

  // The job moved again, so the stall was a pause.
  void resume(double now);

  // The job failed or ended, which teaches nothing.
  void abandon() { present_.reset(); }

  // Of a pause that someone else saw.
  void learn_pause(double seconds);

  bool is_stalled() const { return present_.has_value(); }
  bool is_alarm(double floor_seconds) const;
  std::optional<Straggler> straggler() const;

  int count() const { return count_; }
  double longest_pause() const { return longest_pause_; }
  double paused_seconds() const { return paused_seconds_; }

 private:
  struct Stall {
    double began = 0;
    double seconds = 0;
    std::optional<Culprit> culprit;
  };

  std::optional<Stall> present_;
  std::deque<Stall> recent_;
  int count_ = 0;
  double longest_pause_ = 0;
  double paused_seconds_ = 0;
};

}  // namespace whichrank::stall
