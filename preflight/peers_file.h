#pragma once

#include <string>

#include "lib/base/result.h"
#include "lib/model/peer.h"

namespace whichrank::preflight {

// A mapping with `namespace`, `self` and `others`, or just the list of others.
Result<PeerGroup> read_peers_file(const std::string& path);

// Fills in what the file left out about this pod. With no time of creation, it counts as the latest.
void complete_self(Peer& self, const Peer& seen_here);

}  // namespace whichrank::preflight
