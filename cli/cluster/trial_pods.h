#pragma once

#include <string>
#include <vector>

#include "cli/cluster/kubectl.h"

// The GPU pods that `doctor` submits as dry runs.
namespace whichrank::cli {

struct TrialPod {
  std::string name;  // "a Burstable pod"
  Json pod;          // its `metadata` and `spec`
};

// A Guaranteed pod that owes nothing to any namespace.
TrialPod plain_trial_pod();

// Made-up pods of each QoS class and of several sizes, with the labels, annotations and image of a pod of the
// namespace, since a policy may demand those. Then copies of the namespace's own GPU pods and workloads, as before
// injection.
std::vector<TrialPod> trial_pods(const Kubectl& tenant);

// Labels that a policy may demand: those of any pod of the namespace, and the words that policies on labels quote.
Json labels_to_try(const Kubectl& kubectl);

}  // namespace whichrank::cli
