#pragma once

#include "lib/base/json.h"

// Kubernetes' rules for matching labels, nodes and taints.
namespace whichrank::jobs {

// For one entry of `matchExpressions`. Gt and Lt count as met if the label is there.
bool meets_requirement(const Json& labels, const Json& requirement);

bool tolerates(const Json& pod_spec, const Json& taint);

// By its nodeSelector and its required node affinity.
bool selects_node(const Json& pod_spec, const Json& node);

}  // namespace whichrank::jobs
