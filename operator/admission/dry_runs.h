#pragma once

#include <functional>
#include <string>

#include "lib/jobs/partial_injection.h"
#include "lib/kube/api.h"

namespace whichrank::op {

// Submits a pod as a dry run, and waits no longer than the time given.
using DryRun = std::function<kube::Reply(const std::string& kube_namespace, const Json& pod, Seconds timeout)>;

using PatchMaker = std::function<Json(jobs::Omission omission, const std::string& refusal)>;

// The patch that injects the most with which the API server still accepts `pod`. That is `whole` also if the pod is
// refused without it. If the API server does not answer in time, nothing is injected.
Json accepted_patch(const Json& pod, const std::string& kube_namespace, Json whole, const PatchMaker& patch_without,
                    const DryRun& dry_run);

}  // namespace whichrank::op
