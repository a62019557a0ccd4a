#pragma once

#include <deque>

#include "lib/base/clock.h"

namespace whichrank::stall {

// How long a job may stand still before that is unusual. Only gaps that are its habit count, as in a job with long
// steps. Those of start-up, and a checkpoint now and then, do not delay the next hang's verdict.
class Patience {
 public:
  explicit Patience(Seconds least) : least_(least) {}

  void on_gap(SteadyTime began, SteadyTime ended);

  // For a gap that begins at `began`.
  Seconds at(SteadyTime began) const;

 private:
  struct Gap {
    SteadyTime began;
    SteadyTime ended;
  };

  Seconds least_;
  std::deque<Gap> gaps_;
};

}  // namespace whichrank::stall
