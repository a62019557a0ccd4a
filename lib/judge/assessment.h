#pragma once

#include <span>

#include "lib/jobs/pod.h"
#include "lib/judge/failures.h"
#include "lib/judge/incident.h"

namespace whichrank::judge {

// One pod in its job's present epoch.
struct PodView {
  const jobs::Pod* pod = nullptr;
  const PodState* state = nullptr;
  std::optional<LoggedFailure> logged;
  bool node_lost = false;
};

// What the pods' states say of their job. The caller adds what it knows of progress to `facts`.
struct Assessment {
  JobFacts facts;
  std::optional<WallTime> last_failure;
  bool is_being_stopped = false;  // a pod was deleted before anything failed, so the rest may be about to follow
  bool was_killed = false;        // a pod was deleted or ran past its deadline, at any time
};

// `progress_at` is the job's last progress by its logs. `replaced`: a later attempt has taken over from failed pods.
Assessment assess(std::span<const PodView> pods, std::optional<WallTime> progress_at, bool replaced, const Now& now);

}  // namespace whichrank::judge
