#pragma once

#include "lib/stall/standstill.h"

namespace whichrank::stall {

// `kube_namespace` is empty outside Kubernetes.
Verdict explain(const JobRanks& job, const Standstill& standstill, std::string_view kube_namespace);

// Like stacks, grouped across the job.
RankMap group_stacks(const JobRanks& job, const std::optional<Standstill>& standstill);

}  // namespace whichrank::stall
