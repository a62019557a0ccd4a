#include "lib/evidence/decode/fetch_errors.h"

#include <algorithm>
#include <array>

#include "lib/rules/cursor.h"

namespace whichrank::diagnosis {

bool is_fetch_error(std::string_view line) {
  constexpr std::array<std::string_view, 18> kStarts{"Error from server",
                                                     "error: error from server",
                                                     "error: You must be logged in",
                                                     "error: you are attempting to follow",
                                                     "error: a container name must be specified",
                                                     "error: container ",
                                                     "error: expected 'logs",
                                                     "error: unknown flag",
                                                     "error: the server doesn't have",
                                                     "error: timed out waiting for the condition",
                                                     "error: pods \"",
                                                     "See 'kubectl ",
                                                     "No resources found",
                                                     "The connection to the server ",
                                                     "Unable to connect to the server",
                                                     "unable to retrieve container logs",
                                                     "failed to try resolving symlinks in path",
                                                     "Error response from daemon: "};
  return std::ranges::any_of(kStarts, [&](std::string_view start) { return line.starts_with(start); }) ||
         (line.starts_with("cat: ") && contains(line, ": No such file")) ||
         line.ends_with("kubectl: command not found") || contains(line, "couldn't get current server API group list");
}

}  // namespace whichrank::diagnosis
