#include "lib/base/output.h"

#include <fmt/core.h>

#include "lib/base/file.h"

namespace whichrank {

std::string counted(std::size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string size_text(double bytes) {
  if (bytes >= 1 << 30) return fmt::format("{:.1f} GiB", bytes / (1 << 30));
  if (bytes >= 1 << 20) return fmt::format("{:.0f} MiB", bytes / (1 << 20));
  return bytes >= 1 << 10 ? fmt::format("{:.0f} KiB", bytes / (1 << 10))
                          : counted(static_cast<std::size_t>(bytes), "byte");
}

bool wants_colour() {
  return ::isatty(STDOUT_FILENO) == 1 && environment("NO_COLOR").empty() && environment("TERM") != "dumb";
}

}  // namespace whichrank
