#pragma once

#include <cstdint>

#include "lib/base/clock.h"

namespace whichrank::cli {

// Drawn on standard error, if that is a terminal and the work lasts long enough to wonder about.
class ProgressBar {
 public:
  explicit ProgressBar(std::uint64_t total);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  void advance(std::uint64_t bytes);

 private:
  std::uint64_t total_;
  std::uint64_t done_ = 0;
  bool on_terminal_;
  bool drawn_ = false;
  SteadyTime next_draw_;
};

}  // namespace whichrank::cli
