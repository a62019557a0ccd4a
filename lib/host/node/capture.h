#pragma once

#include "lib/host/node/host_fs.h"

namespace whichrank::host {

// As an archive that unpacks into one folder, `host`.
Result<> write_archive(const std::string& path, const Recording& recording);

// A folder that holds a host's sys or proc, or an archive of one. Either may have them in a folder `host`, as
// write_archive() does. An archive is read into memory, and nothing is unpacked.
Result<HostFs> open_capture(const std::string& path);

}  // namespace whichrank::host
