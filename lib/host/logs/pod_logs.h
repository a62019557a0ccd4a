#pragma once

#include <string>
#include <vector>

#include "lib/base/file.h"
#include "lib/model/log_batch.h"

namespace whichrank::host {

// Opens one name in a folder: no slash, no "..", no symbolic link, and without blocking.
Descriptor open_beneath(const Descriptor& folder, const std::string& name, int flags = 0);

// Reads on from `cursor` in a pod's folder under /var/log/pods, at most `limit` bytes in all.
// With no `containers`, it reads all but whichrank's own.
Result<LogBatch> read_pod_logs(const Descriptor& pod_folder, const std::vector<std::string>& containers,
                               LogCursor cursor, std::size_t limit);

}  // namespace whichrank::host
