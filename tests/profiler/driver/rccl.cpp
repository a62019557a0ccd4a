// An RCCL that only knows its version.
#include <cstdlib>
#include <string>

extern "C" int ncclGetVersion(int* version) {  // NOLINT(readability-identifier-naming)
  *version = std::stoi(std::getenv("RCCL_VERSION"));
  return 0;
}
