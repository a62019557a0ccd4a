#pragma once

#include "lib/judge/waste.h"

namespace whichrank::judge {

// Finds a job that still prints a loss which has not been finite for many steps, and for longer than `alarm`.
// Lines before `counts_from` do not add to that time.
std::optional<Waste> find_nan_loss(PodSpan pods, Seconds alarm, WallTime counts_from, const Now& now);

// Null unless the last loss that the pod printed is NaN or infinite.
const NanRun* nan_run_of(const PodView& view);
// Whether the run's next line is overdue, and has not come for longer than `patience`.
bool has_stopped(const NanRun& run, Seconds patience, WallTime now);
// Adds the first line of the pod's run to the verdict's evidence.
void quote_nan_run(const PodView& view, Verdict& verdict);

// Whether the pod's last loss is finite, and was printed after `time`.
bool has_finite_loss_again(const PodView& view, WallTime time);

// `waste` must be of this update.
Verdict explain_nan_loss(const Waste& waste, WallTime now);

}  // namespace whichrank::judge
