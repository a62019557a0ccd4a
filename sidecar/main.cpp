#include <malloc.h>

#include <algorithm>
#include <cstdio>
#include <span>

#include "lib/base/daemon.h"
#include "sidecar/options.h"
#include "sidecar/sidecar.h"
#include "sidecar/sources/ranks.h"
#include "sidecar/supervisor.h"

int main(int argc, char** argv) {
  using namespace whichrank;
  ::mallopt(M_ARENA_MAX, 1);  // its threads are nearly idle, and each arena would keep memory of its own
  const auto options = sidecar::parse_options(argc, argv);
  if (options && !options->help.empty()) {
    std::fputs(options->help.c_str(), stdout);
    return 0;
  }
  if (options && options->print_stacks) {
    const Result<> printed = sidecar::print_stacks(*options);
    if (!printed) log(printed.error().message);
    exit_now(printed ? 0 : 2);
  }
  const auto work = [&] {
    log(options ? sidecar::run(*options, stop_on_signal()).message : options.error().message);
    return 2;
  };

  // An injected sidecar stays up even after a bad flag, at which the parser gave up.
  const bool injected = std::ranges::count(std::span(argv, argc), std::string_view("--injected")) > 0;
  if (!injected && !(options && options->supervise)) return work();
  sidecar::supervise(work, std::chrono::seconds(options.value_or({}).stop_within_seconds));
  return 0;
}
