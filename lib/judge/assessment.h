#pragma once

#include "lib/judge/incident.h"
#include "lib/judge/pod_views.h"

namespace whichrank::judge {

// What the pods' states say of their job. The caller adds what it knows of progress to `facts`.
struct Assessment {
  JobFacts facts;
  std::optional<WallTime> first_failure;  // by a pod's end or its log; empty if only a node is lost
  std::optional<WallTime> last_failure;
  std::optional<WallTime> stopped_at;  // when the first pod was deleted, or told to stop
  bool is_being_stopped = false;       // a pod was deleted before anything failed, so the rest may be about to follow
  bool was_killed = false;             // a pod was deleted or ran past its deadline, at any time
};

// `replaced`: a later attempt has taken over from failed pods.
Assessment assess(PodSpan pods, bool replaced, const Now& now);

// Progress is timed by the judge's clock, so a death is too: from when it was first heard of.
class DeathClock {
 public:
  // `died_at` is by the pod's or the log's own time. A restart counts anew, since that of all containers leaves no
  // exit.
  SteadyTime heard_at(SteadyTime died_at, bool was_restarted, const Now& now);
  void forget() { heard_at_.reset(); }

 private:
  std::optional<SteadyTime> heard_at_;
  WallTime last_stamp_;
};

}  // namespace whichrank::judge
