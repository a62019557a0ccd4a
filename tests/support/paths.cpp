#include "tests/support/paths.h"

namespace whichrank::test {

std::string source_path(const std::string& relative) { return WHICHRANK_SOURCE_DIR "/" + relative; }
std::string build_path(const std::string& relative) { return WHICHRANK_BINARY_DIR "/" + relative; }

}  // namespace whichrank::test
