#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

namespace whichrank {

using namespace std::chrono_literals;

using Seconds = std::chrono::duration<double>;
// On a clock that never jumps: for waits and deadlines.
using SteadyTime = std::chrono::time_point<std::chrono::steady_clock, Seconds>;
// For what is stored, or compared with the cluster's times.
using WallTime = std::chrono::time_point<std::chrono::system_clock, Seconds>;
// A time that a program printed, since New Year in a zone that is not known. Comparable only with its like.
using LogTime = std::chrono::local_time<Seconds>;

SteadyTime steady_now();
WallTime wall_now();

inline double unix_seconds(WallTime time) { return time.time_since_epoch().count(); }
inline WallTime from_unix_seconds(double seconds) { return WallTime(Seconds(seconds)); }

// Both clocks at one moment.
struct Now {
  SteadyTime steady;
  WallTime wall;

  WallTime to_wall(SteadyTime time) const { return wall - (steady - time); }
  SteadyTime to_steady(WallTime time) const { return steady - (wall - time); }
};

inline Now both_clocks() { return {steady_now(), wall_now()}; }

// RFC 3339 in UTC, as Kubernetes writes it. Leases want microseconds.
std::string format_time(WallTime time, bool microseconds = false);
std::optional<WallTime> parse_time(std::string_view text);

}  // namespace whichrank
