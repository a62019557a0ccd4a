#pragma once

#include "lib/judge/incident.h"
#include "lib/judge/pod_views.h"

namespace whichrank::judge {

// What the pods' states say of their job. The caller adds what it knows of progress to `facts`.
struct Assessment {
  JobFacts facts;
  std::optional<WallTime> first_failure;  // by a pod's end or its log; empty if only a node is lost
  std::optional<WallTime> last_failure;
  bool is_being_stopped = false;  // a pod was deleted before anything failed, so the rest may be about to follow
  bool was_killed = false;        // a pod was deleted or ran past its deadline, at any time
};

// `replaced`: a later attempt has taken over from failed pods.
Assessment assess(PodSpan pods, bool replaced, const Now& now);

}  // namespace whichrank::judge
