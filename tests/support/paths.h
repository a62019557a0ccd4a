#pragma once

#include <string>

namespace whichrank::test {

std::string source_path(const std::string& relative);
std::string build_path(const std::string& relative);

}  // namespace whichrank::test
