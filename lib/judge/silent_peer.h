#pragma once

#include "lib/judge/pod_views.h"

namespace whichrank::judge {

// For a failure whose ranks only lost a peer, and that names nobody. If one node's pods stopped reporting just as the
// job last moved, and all others complain, they are that peer.
void name_silent_peer(Verdict& failure, PodSpan pods, std::optional<SteadyTime> last_move, Seconds heartbeat);

}  // namespace whichrank::judge
