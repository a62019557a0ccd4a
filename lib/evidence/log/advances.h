#pragma once

#include <cstdint>

namespace whichrank::diagnosis {

// The new steps that show that a job went on from an error, and from one that is usually fatal.
inline constexpr int kStepsPastError = 2;
inline constexpr int kStepsPastFatal = 5;

// The progress that a pod has printed.
struct Advances {
  std::uint64_t count = 0;  // grows with every step, loss or bar that has a new value, once training is first mentioned
  bool training = false;    // a step, an epoch or a loss has moved on, so start-up is over
  bool evaluating = false;  // the last of them was the bar of an evaluation
};

}  // namespace whichrank::diagnosis
