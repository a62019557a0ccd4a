#include "lib/stall/gpu_use_tracker.h"

#include <algorithm>
#include <cmath>

namespace whichrank::stall {
namespace {

// A pod's processes work if they take this share of a core, or read and write this much. A loop that polls takes less.
constexpr double kWorkingCpuShare = 0.02;
constexpr double kWorkingKibPerSecond = 64;
constexpr Seconds kLongestGapInReadings = 2min;  // a GPU may have been used in a longer one

}  // namespace

void GpuUseTracker::on_counted_rank(SteadyTime now) {
  state_ = GpuUse::State::in_use;
  was_used_ = true;
  read_at_ = now;
  totals_.reset();
}

// A total falls when a process ends whose parent is outside the pod.
bool GpuUseTracker::has_worked(const ProcessTotals& totals, SteadyTime now) const {
  const Seconds gap = now - *read_at_;
  return totals.is_in_kernel || std::chrono::abs(totals.cpu - totals_->cpu) > kWorkingCpuShare * gap ||
         static_cast<double>(std::abs(totals.io_kib - totals_->io_kib)) > kWorkingKibPerSecond * gap.count();
}

void GpuUseTracker::on_totals(ProcessTotals totals, bool has_new_line, SteadyTime now) {
  using State = GpuUse::State;
  const bool has_program_ended = totals_ && totals.is_parked && !totals_->is_parked;
  if (totals.has_gpu_open) {
    state_ = State::in_use;
    was_used_ = true;
  } else if (!totals_ || totals_->has_gpu_open || has_program_ended || now - *read_at_ > kLongestGapInReadings) {
    state_ = State::unknown;
  } else {
    state_ = has_new_line || has_worked(totals, now) ? State::working : State::idle;
  }
  if (state_ != State::idle) {
    quiet_from_ = now;
    // A shell starts its `sleep` when the program before that has ended.
    idle_since_ = totals.is_parked ? std::max(now - totals.newest_age, read_at_.value_or(SteadyTime::min())) : now;
  }
  read_at_ = now;
  totals_ = std::move(totals);
}

std::optional<GpuUse> GpuUseTracker::use(SteadyTime now) const {
  if (!read_at_) return std::nullopt;
  GpuUse use{.state = state_, .was_used = was_used_, .age = now - *read_at_};
  if (state_ != GpuUse::State::idle) return use;
  use.is_parked = totals_->is_parked;
  use.seen_for = *read_at_ - quiet_from_;
  use.idle_for = *read_at_ - idle_since_;
  use.programs = totals_->programs;
  return use;
}

}  // namespace whichrank::stall
