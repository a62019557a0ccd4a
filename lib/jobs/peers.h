#pragma once

#include <span>

#include "lib/base/json.h"
#include "lib/model/peer.h"

namespace whichrank::jobs {

// What a pod's object says of it. The hostname is the one that the kubelet will give it.
Peer peer_of(const Json& pod);

// `listed`, with what a process in the pod saw.
Peer with_observations(Peer listed, const Peer& seen);

// Of any number of pods, the few that matter to `self`: its oldest twins, and the oldest pod of each profile.
std::vector<Peer> relevant_peers(const Peer& self, std::span<const Peer* const> job);

}  // namespace whichrank::jobs
