#include "cli/render/age.h"

#include <fmt/core.h>

#include <algorithm>

namespace whichrank::cli {

std::string ago(WallTime time, WallTime now) {
  const Seconds age = std::max<Seconds>(now - time, 0s);
  if (age < 2min) return fmt::format("{:.0f} s ago", age / 1s);
  if (age < 2h) return fmt::format("{:.0f} min ago", age / 1min);
  if (age < 48h) return fmt::format("{:.0f} h ago", age / 1h);
  return fmt::format("{:.0f} days ago", age / 24h);
}

}  // namespace whichrank::cli
