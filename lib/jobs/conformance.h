#pragma once

#include "lib/base/json.h"
#include "lib/jobs/namespace_limits.h"

// An admission policy judges a pod after the webhook has changed it. The pod's own containers show what the policy
// accepts, so wherever a policy may look, ours do what all of those do. sidecar_resources.h does so for resources.
namespace whichrank::jobs {

// Whether our containers need `imagePullPolicy: Always`.
bool must_pull_always(const Json& pod, const PolicySubjects& policed);

// Whether our emptyDirs need a `sizeLimit`.
bool must_limit_volumes(const Json& pod, const PolicySubjects& policed);

// Adds to the sidecar the probes, and the fields of the security context, that it needs.
void conform_sidecar(const Json& pod, const Json& main, const PolicySubjects& policed, Json& sidecar);

}  // namespace whichrank::jobs
