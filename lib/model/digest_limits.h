#pragma once

#include "lib/model/digest.h"

namespace whichrank {

// Keeps the observations that an encoded digest would keep longest.
void keep_observations(Digest& digest, std::size_t most);

}  // namespace whichrank
