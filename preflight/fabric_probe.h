#pragma once

#include "lib/checks/checks.h"
#include "preflight/cluster_link.h"

namespace whichrank::preflight {

// Tests each port that the job would use, from this network namespace and with the job's settings.
checks::FabricTests test_fabric(const checks::Inputs& inputs, const std::vector<protocol::Responder>& responders,
                                ClusterLink& cluster);

}  // namespace whichrank::preflight
