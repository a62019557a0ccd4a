#pragma once

#include <sys/types.h>

#include <string>

#include "lib/base/result.h"

namespace whichrank::host {

// Makes a folder in which any user can create a pipe that `asker` can write to, whatever the creator's umask.
// A folder that is already there is left as it is. It changes the umask for a moment, so call it before any thread
// creates files.
Result<> make_pipe_folder(const std::string& path, uid_t asker);

}  // namespace whichrank::host
