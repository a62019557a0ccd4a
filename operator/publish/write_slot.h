#pragma once

#include <cstdint>

#include "operator/publish/backoff.h"
#include "operator/publish/write.h"

namespace whichrank::op {

// The write under way to one part of one object. Nothing counts as written until a watch shows it.
class WriteSlot {
 public:
  // How long a watch may take to show a write that was accepted.
  static constexpr Seconds kWatchLag = 10s;

  // Whether to write now. `wanted` is a hash of what the object should show, and `is_shown` says if it does.
  bool is_due(std::uint64_t wanted, bool is_shown, SteadyTime now);
  // Call it once is_due() has said so.
  void issue(Write write, Writes& writes);

  // Nothing is wanted any more, so a write that is still queued is not made.
  void cancel() { *this = {}; }

  // Of the last write that was issued, until the object shows it.
  bool is_pending() const { return status_ && *status_ == Write::kPending; }
  bool is_accepted() const { return status_ && *status_ / 100 == 2; }
  bool has_failed() const { return has_failed_; }

 private:
  std::shared_ptr<std::atomic<int>> status_;  // letting go of it cancels the write
  std::uint64_t wanted_ = 0;
  std::optional<SteadyTime> accepted_at_;
  Backoff backoff_;
  bool has_failed_ = false;
};

}  // namespace whichrank::op
