#include <malloc.h>

#include <cstdio>

#include "lib/base/daemon.h"
#include "sidecar/options.h"
#include "sidecar/sidecar.h"

int main(int argc, char** argv) {
  using namespace whichrank;
  ::mallopt(M_ARENA_MAX, 1);  // its threads are nearly idle, and each arena would keep memory of its own
  const std::stop_token stop = stop_on_signal();
  const auto options = sidecar::parse_options(argc, argv);
  if (options && !options->help.empty()) {
    std::fputs(options->help.c_str(), stdout);
    return 0;
  }
  log(options ? sidecar::run(*options, stop).message : options.error().message);
  return 2;
}
