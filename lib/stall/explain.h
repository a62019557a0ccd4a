#pragma once

#include "lib/stall/standstill.h"

namespace whichrank::stall {

// `kube_namespace` is empty outside Kubernetes.
Verdict explain(const JobRanks& job, const Standstill& standstill, RankMap groups, std::string_view kube_namespace);

// Ranks in one state with like stacks, grouped across the job, and then the ranks that no fresh report has.
RankMap group_ranks(const JobRanks& job, const std::vector<RankGroup::State>& states);

}  // namespace whichrank::stall
