#include "lib/judge/epoch.h"

#include <algorithm>

namespace whichrank::judge {

void forget_before(Digest& digest, WallTime epoch) {
  const auto is_old = [&](const Observation& seen) { return seen.last_time() < epoch; };
  // The previous release's sidecar dates a repeated message by its first time, so its pod may only seem silent now.
  digest.excerpt |= std::erase_if(digest.observations, is_old) > 0;
  std::erase_if(digest.traces, [&](const FlightRecord& record) { return record.newest < epoch; });
  digest.waiting = {};  // the judge finds the waiting ranks again in what is left
  if (digest.traces.empty()) {
    digest.traces_confirmed = false;
    digest.unresponsive = {};
  }
  if (!digest.traces_confirmed) digest.ras.clear();

  // The epoch's first run is attempt 0.
  const auto first = std::ranges::min_element(digest.observations, {}, &Observation::attempt);
  const int earlier_attempts = first == digest.observations.end() ? 0 : first->attempt;
  for (Observation& seen : digest.observations) seen.attempt -= earlier_attempts;
}

void move_epoch(JobMemory& memory, PodSpan pods, WallTime began) {
  memory.epoch = std::chrono::floor<std::chrono::seconds>(began);  // as a Diagnosis stores it
  for (const PodView* view : pods) {
    // The node's clock may be ahead of ours.
    std::optional<WallTime> last_known = view->pod().state.ended_at;
    if (view->logged) last_known = std::max(last_known, view->logged->last_at);
    if (last_known >= memory.epoch) memory.later_epochs[view->pod().uid] = *last_known + 1ms;
  }
  std::erase_if(memory.later_epochs, [&](const auto& later) { return later.second <= memory.epoch; });
}

void forget_old_failures(JobMemory& memory, const JobEvidence& evidence, WallTime oldest) {
  for (const PodEvidence& pod : evidence.pods) {
    if (!pod.pod->state.ended_at) continue;
    const std::optional<WallTime> epoch = memory.epoch_of(pod.pod->uid);
    const std::optional<WallTime> ended_at = state_in(pod, epoch).ended_at;
    if (ended_at && ended_at < oldest && epoch <= ended_at) memory.later_epochs[pod.pod->uid] = oldest;
  }
}

}  // namespace whichrank::judge
