#pragma once

#include "lib/judge/status.h"

namespace whichrank::judge {

// The pause that a job has not been seen to come back from. Its verdict is withdrawn once the ranks exit, but a user
// who stops a hung job before the alarm must not be told that all was well.
class OpenPause {
 public:
  // Call it with each status.
  void see(const JobStatus& status);
  // Null unless the job had paused before that time. Ranks that are told to stop also wait for each other.
  std::shared_ptr<const Verdict> found_before(WallTime stopped_at) const;

 private:
  // Later verdicts are not kept, because they may describe the shutdown.
  std::optional<Standing> first_;
  std::optional<Standing> first_with_culprit_;
};

}  // namespace whichrank::judge
