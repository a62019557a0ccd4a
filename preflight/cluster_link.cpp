#include "preflight/cluster_link.h"

namespace whichrank::preflight {

struct ClusterLink::State {};

ClusterLink::ClusterLink() = default;
ClusterLink::~ClusterLink() = default;

bool ClusterLink::configured() const { return false; }

ClusterView ClusterLink::ask(const Peer& /*seen_here*/) { return {.trouble = "not in a cluster"}; }

void ClusterLink::tell(const PreflightReport& /*report*/) {}

}  // namespace whichrank::preflight
