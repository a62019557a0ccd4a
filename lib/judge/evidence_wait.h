#pragma once

#include "lib/judge/pod_views.h"

namespace whichrank::judge {

// Silence is evidence only if it was seen this long after the first failure, when the other victims have spoken.
inline constexpr Seconds kSettleTime = 2s;

// After a failure, the wait for every pod to report afresh.
struct EvidenceWait {
  const JobEvidence& evidence;
  const Incident& incident;
  SteadyTime now;

  // Whether the pod's digest can be trusted to hold what it printed of the failure.
  bool is_fresh(const PodView& view) const;
  // Every running pod is fresh, or has had its time.
  bool is_over(PodSpan pods) const;
};

}  // namespace whichrank::judge
