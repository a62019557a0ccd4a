#include "lib/base/clock.h"

#include <fmt/core.h>

#include <array>
#include <chrono>
#include <cmath>
#include <ctime>

namespace whichrank {

SteadyTime steady_now() { return std::chrono::steady_clock::now(); }
WallTime wall_now() { return std::chrono::system_clock::now(); }

std::string format_time(WallTime time, bool microseconds) {
  const double seconds = unix_seconds(time);
  const auto whole = static_cast<std::time_t>(std::floor(seconds));
  std::tm parts{};
  ::gmtime_r(&whole, &parts);
  std::array<char, 32> text{};
  std::strftime(text.data(), text.size(), "%FT%T", &parts);
  if (!microseconds) return fmt::format("{}Z", text.data());
  return fmt::format("{}.{:06}Z", text.data(), static_cast<int>((seconds - std::floor(seconds)) * 1e6));
}

std::optional<WallTime> parse_time(std::string_view text) {
  const std::string terminated(text);
  std::tm parts{};
  if (::strptime(terminated.c_str(), "%Y-%m-%dT%H:%M:%S", &parts) == nullptr) return std::nullopt;
  return from_unix_seconds(static_cast<double>(::timegm(&parts)));
}

}  // namespace whichrank
