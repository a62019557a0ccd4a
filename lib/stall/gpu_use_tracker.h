#pragma once

#include "lib/model/activity.h"

namespace whichrank::stall {

// Follows whether one pod's processes use its GPUs, work without them, or do nothing. It does no I/O.
class GpuUseTracker {
 public:
  void on_counted_rank(SteadyTime now);
  // `has_new_line`: a Python process is at another place than at the reading before.
  void on_totals(ProcessTotals totals, bool has_new_line, SteadyTime now);

  // Empty before the first reading.
  std::optional<GpuUse> use(SteadyTime now) const;

 private:
  bool has_worked(const ProcessTotals& totals, SteadyTime now) const;

  GpuUse::State state_ = GpuUse::State::unknown;
  bool was_used_ = false;
  std::optional<SteadyTime> read_at_;
  std::optional<ProcessTotals> totals_;  // at `read_at_`, unless a counted rank lived
  SteadyTime quiet_from_;                // the first of the readings between which nothing happened
  SteadyTime idle_since_;
};

}  // namespace whichrank::stall
