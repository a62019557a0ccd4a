#pragma once

#include <stop_token>

#include "lib/model/digest.h"

namespace whichrank::sidecar {

// Asks NCCL's RAS for its report on the whole job. It may block for half a minute.
Result<Digest> ask_ras(const std::string& address, const std::stop_token& stop);

}  // namespace whichrank::sidecar
