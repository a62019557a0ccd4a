#pragma once

#include "cli/cluster/kubectl.h"
#include "lib/model/finding.h"

// GPU pods that are submitted as dry runs, so nothing is created.
namespace whichrank::cli {

// A trial pod, as the API server would admit it with injection.
Result<Json> submit_probe(const Kubectl& kubectl);

enum class TrialOutcome { accepted, accepted_with_less, refused_if_injected, refused_anyway };

struct AdmissionTrial {
  std::string pod;  // "a Burstable pod in namespace research"
  TrialOutcome outcome = TrialOutcome::accepted;
  std::string refusal;
};

// Submits each of trial_pods() with injection, and any that is refused also without.
std::vector<AdmissionTrial> try_admission(const Kubectl& tenant);

Finding judge_admission(const std::vector<AdmissionTrial>& trials);

}  // namespace whichrank::cli
