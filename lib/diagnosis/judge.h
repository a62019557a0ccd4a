#pragma once

#include <span>

#include "lib/model/digest.h"
#include "lib/model/pod_state.h"
#include "lib/model/verdict.h"
#include "lib/rules/catalogue.h"

namespace whichrank::diagnosis {

// The verdict on one attempt of a job. The order of digests and pods does not matter, and any may be missing.
Verdict judge(const Catalogue& catalogue, std::span<const Digest> digests, std::span<const PodState> pods = {});

}  // namespace whichrank::diagnosis
