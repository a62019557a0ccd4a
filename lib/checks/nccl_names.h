#pragma once

#include <string>
#include <string_view>

namespace whichrank::checks {

// The NCCL variable that `name` is probably a misspelling of; "" if it is one itself, or is like none.
std::string intended_nccl_name(std::string_view name);

}  // namespace whichrank::checks
