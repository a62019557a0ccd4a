#pragma once

#include <stop_token>
#include <string_view>

#include "lib/base/clock.h"

namespace whichrank {

// Call before starting any thread. From then on SIGTERM and SIGINT only make the token ask for a stop.
std::stop_token stop_on_signal();

// Returns false, at once, if a stop is asked for.
bool sleep_for(Seconds time, const std::stop_token& stop = {});

// One line on standard error, after the program's name.
void log(std::string_view message);

// Ends the process without waiting for other threads, which may be stuck in a name look-up.
[[noreturn]] void exit_now(int status);

}  // namespace whichrank
