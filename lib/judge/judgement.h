#pragma once

#include <functional>

#include "lib/judge/job_judge.h"
#include "lib/judge/pod_views.h"

namespace whichrank::judge {

// What does not change while a job is judged.
struct Rules {
  const diagnosis::Catalogue& catalogue;
  JudgePolicy policy;
};

struct Judgement {
  Verdict verdict;
  std::int64_t digests = 0;  // whole ones that it rests on
};

// Joins the digests that are fresh with the pods' states and their nodes' facts.
Judgement judge_pods(const Rules& rules, PodSpan pods, const Now& now,
                     const std::function<bool(const PodView&)>& is_fresh);

// The timeout that the pods which were not deleted ran into, if that is what they show. A wait that began before a pod
// was stopped, and that ran until its timeout, was not caused by that stop.
std::optional<Judgement> timeout_of_other_pods(const Rules& rules, PodSpan pods, const Now& now,
                                               const std::function<bool(const PodView&)>& is_fresh);

}  // namespace whichrank::judge
