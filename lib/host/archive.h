#pragma once

#include "lib/host/tree.h"

namespace whichrank::host {

// As a gzipped tar archive that unpacks into one folder, `host`.
Result<> write_archive(const std::string& path, const Recording& recording);

}  // namespace whichrank::host
