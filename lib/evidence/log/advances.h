#pragma once

#include <cstdint>

namespace whichrank::diagnosis {

// The progress that a pod has printed.
struct Advances {
  std::uint64_t count = 0;  // grows with every step, loss or bar that has a new value, once training is first mentioned
  bool training = false;    // a step, an epoch or a loss has moved on, so start-up is over
};

}  // namespace whichrank::diagnosis
