#pragma once

#include "lib/judge/job_judge.h"
#include "sidecar/options.h"
#include "sidecar/snapshot.h"

namespace whichrank::sidecar {

jobs::Pod describe_own_pod(const Options& options, WallTime now);

// A JobJudge that takes this pod for the whole job.
class PodJudge {
 public:
  PodJudge(const diagnosis::Catalogue& catalogue, const judge::JudgePolicy& policy, judge::JobMemory memory,
           jobs::Pod pod, const Now& now);

  // The pod's own floor for an alarm, in place of the policy's.
  void set_alarm_seconds(Seconds floor);

  // `activity` may be null. A reading that is the last one gives the final status.
  const judge::JobStatus& update(const PodReading& reading, const std::shared_ptr<const Activity>& activity,
                                 const Now& now);
  const judge::JobStatus& status() const { return judge_.status(); }

 private:
  judge::JobJudge judge_;
  judge::JobEvidence evidence_;
  std::shared_ptr<const Activity> activity_;
};

}  // namespace whichrank::sidecar
