#pragma once

#include "lib/rules/catalogue.h"
#include "lib/stall/standstill.h"

namespace whichrank::diagnosis {

// The verdict on a running job that stands still. `kube_namespace` is empty outside Kubernetes.
Verdict explain_standstill(const Catalogue& catalogue, const stall::JobRanks& job, const stall::Standstill& standstill,
                           RankMap groups, std::string_view kube_namespace);

// Fills in its causes and its next step, from the catalogue. The verdict has its reason and its waiting code.
void advise_on_standstill(const Catalogue& catalogue, const stall::JobRanks& job, const stall::Standstill& standstill,
                          std::string_view kube_namespace, Verdict& verdict);

}  // namespace whichrank::diagnosis
