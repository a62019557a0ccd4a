#pragma once

#include "lib/judge/pod_views.h"

namespace whichrank::judge {

// The link that a verdict suspects, and that a test could confirm or rule out.
std::optional<NodePair> suspected_link(const Verdict& verdict, PodSpan pods);

// For a verdict that suspects that link.
void apply_link_test(const LinkEvidence& test, Verdict& verdict);

}  // namespace whichrank::judge
