#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace whichrank {

// Seconds since 1970, for what is stored or compared with the cluster's times.
double wall_seconds();

// Seconds on a clock that never jumps, for waits and deadlines.
double steady_seconds();

// RFC 3339 in UTC, as Kubernetes writes it. Leases want microseconds.
std::string format_time(double seconds, bool microseconds = false);
std::optional<double> parse_time(std::string_view text);

}  // namespace whichrank
