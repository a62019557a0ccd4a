#pragma once

#include "lib/judge/incident.h"
#include "lib/judge/judgement.h"

namespace whichrank::judge {

// For a watcher that sees no exit codes. Any error is then a failure at once, until the job goes on from it.
class FirstError {
 public:
  void update(const Rules& rules, PodSpan pods, SteadyTime now);

  // Null if the output shows no error.
  const Verdict* verdict() const { return verdict_.failed() ? &verdict_ : nullptr; }
  // The error was no collective's, transport's or worker's, and the process has long gone on printing.
  bool was_outlived() const { return !needs_progress_ && printed_at_ >= last_error_at_ + kReadySpan; }

 private:
  Verdict verdict_;
  bool needs_progress_ = false;  // a process that still prints may yet have lost its peers
  std::int64_t errors_ = 0;
  std::uint64_t lines_ = 0;
  SteadyTime last_error_at_;
  SteadyTime printed_at_;
};

}  // namespace whichrank::judge
