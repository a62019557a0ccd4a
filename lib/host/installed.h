#pragma once

#include <string>
#include <string_view>

// The files that were installed with this program. Each function returns "" for one that is not there.
namespace whichrank::host {

// In ../lib/whichrank.
std::string installed_file(std::string_view name);

// Beside this program, or else the first on the PATH.
std::string find_program(std::string_view name);

}  // namespace whichrank::host
