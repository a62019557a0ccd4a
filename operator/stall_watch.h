#pragma once

#include <map>

#include "lib/diagnosis/live/stalls.h"
#include "operator/member.h"
#include "operator/surroundings.h"

namespace whichrank::op {

// Joins the pods' pulses into one view of a running job: when to take samples, and whether they show a stall.
class StallWatch {
 public:
  // `before` is the same pod's last pulse, if there was one.
  void hear(const Pulse& pulse, const Pulse* before);
  Guidance guidance() const;

  // For a job with no failure. Returns true if the verdict or the alarm changed.
  bool update(std::map<std::string, Member>& members, const Surroundings& around, const Now& now);

  // For a job that has failed.
  void abandon();

  const std::optional<Verdict>& verdict() const { return verdict_; }
  bool is_alarm() const { return alarm_; }
  const diagnosis::Stalls& stalls() const { return stalls_; }
  std::optional<double> last_move() const { return std::max(printed_at_, changed_at_); }

 private:
  // Some pod's samples are unchanged.
  struct Held {
    double since = 0;
    double quiet_since = 0;
    bool complete = false;  // no other pod's are awaited
  };

  bool is_quiet() const { return quiet_since_ > printed_at_; }
  bool is_held(const Member& member) const;
  void judge(std::map<std::string, Member>& members, const Surroundings& around, bool complete);

  std::optional<double> printed_at_;
  std::optional<double> changed_at_;
  std::optional<double> quiet_since_;
  std::optional<Held> held_;
  double judged_at_ = 0;
  bool has_news_ = false;

  diagnosis::Stalls stalls_;
  std::optional<Verdict> verdict_;
  bool alarm_ = false;
};

}  // namespace whichrank::op
