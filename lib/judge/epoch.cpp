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

}  // namespace whichrank::judge
