#pragma once

#include <map>

#include "operator/jobs/attempt_context.h"
#include "operator/jobs/tracked_pod.h"

namespace whichrank::op {

struct Judgement {
  Verdict verdict;
  std::int64_t digests = 0;  // whole ones that it rests on
};

// Joins the digests that are fresh with the pods' states and their nodes' facts. The members are left as they were.
Judgement judge_pods(std::map<std::string, TrackedPod>& pods, const std::function<bool(const TrackedPod&)>& is_fresh,
                     const AttemptContext& context);

}  // namespace whichrank::op
