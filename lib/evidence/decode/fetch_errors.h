#pragma once

#include <string_view>

namespace whichrank::diagnosis {

// What kubectl, the kubelet or a shell prints in place of a log that it could not get.
bool is_fetch_error(std::string_view line);

// What kubectl prints before a log, or in place of an empty one.
inline bool is_fetch_notice(std::string_view line) { return line.starts_with("Defaulted container \""); }

}  // namespace whichrank::diagnosis
