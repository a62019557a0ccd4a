#include "lib/judge/step_time.h"

#include <algorithm>

namespace whichrank::judge {
namespace {

// A communicator may be used several times in a step, so the longest period is taken.
Seconds counted_step(const PodView& view) {
  if (!view.evidence.activity) return {};
  for (const RankActivity& rank : view.evidence.activity->activity().ranks) {
    Seconds step{};
    for (const CommunicatorCount& count : rank.communicators) {
      if (count.arrivals) step = std::max(step, count.arrivals->step);
    }
    if (step > 0s) return step;
  }
  return {};
}

}  // namespace

std::optional<Seconds> step_time_of(PodSpan pods) {
  std::optional<Seconds> printed;
  for (const PodView* view : pods) {
    if (!view->is_running()) continue;
    if (const Seconds counted = counted_step(*view); counted > 0s) return counted;
    if (!printed && view->digest() != nullptr && view->digest()->step_time > 0s) printed = view->digest()->step_time;
  }
  return printed;
}

}  // namespace whichrank::judge
