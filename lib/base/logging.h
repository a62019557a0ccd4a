#pragma once

#include <string>

namespace whichrank {

// The name that log() puts before each line, in place of the program file's. Call it before starting any thread.
void set_log_name(std::string name);

}  // namespace whichrank
