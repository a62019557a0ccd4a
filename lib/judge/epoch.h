#pragma once

#include "lib/model/digest.h"

namespace whichrank::judge {

// Removes what a pod printed or dumped before its job recovered at `epoch`. A sidecar that knows the epoch does this
// itself; this is for the digests of one that does not yet.
void forget_before(Digest& digest, WallTime epoch);

}  // namespace whichrank::judge
