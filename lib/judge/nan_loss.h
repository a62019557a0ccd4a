#pragma once

#include "lib/judge/waste.h"

namespace whichrank::judge {

// Finds a job that still prints a loss which has not been finite for many steps, and for longer than `alarm`.
std::optional<Waste> find_nan_loss(PodSpan pods, Seconds alarm, const Now& now);

// Whether the pod's last loss is finite, and was printed after `time`.
bool has_finite_loss_again(const PodView& view, WallTime time);

// `waste` must be of this update.
Verdict explain_nan_loss(const Waste& waste, WallTime now);

}  // namespace whichrank::judge
