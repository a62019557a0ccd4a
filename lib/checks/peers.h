#pragma once

#include "lib/checks/checks.h"

// What the checks that compare pods share.

namespace whichrank::checks {

// Another pod of this attempt, which has not finished.
bool is_current_peer(const Peer& self, const Peer& other);

Finding without_peers(const Inputs& inputs);

}  // namespace whichrank::checks
