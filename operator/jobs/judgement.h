#pragma once

#include <map>

#include "operator/jobs/attempt_context.h"
#include "operator/jobs/tracked_pod.h"

namespace whichrank::op {

struct Judgement {
  Verdict verdict;
  std::int64_t digests = 0;       // whole ones that it rests on
  std::optional<WallTime> epoch;  // since when its evidence was gathered, if the job has recovered before
  std::optional<WallTime> began;  // of a stall, which has no time of failure
};

// Joins the digests that are fresh with the pods' states and their nodes' facts. The members are left as they were.
Judgement judge_pods(TrackedPods& pods, const std::function<bool(const TrackedPod&)>& is_fresh,
                     const AttemptContext& context);

}  // namespace whichrank::op
