#pragma once

#include <stop_token>
#include <string>

#include "lib/model/result.h"

namespace whichrank::sidecar {

// NCCL's RAS report on the whole job. Asking has crashed healthy jobs, so call this only for one that is lost anyway.
Result<std::string> ask_ras(const std::string& address, const std::stop_token& stop);

}  // namespace whichrank::sidecar
