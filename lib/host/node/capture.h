#pragma once

#include "lib/host/node/host_fs.h"

namespace whichrank::host {

// As an archive that unpacks into one folder, `host`.
Result<> write_archive(const std::string& path, const Recording& recording);

}  // namespace whichrank::host
