#pragma once

#include <CLI/CLI.hpp>
#include <optional>

#include "lib/base/daemon.h"

namespace whichrank {

// The status to exit with, if the program is to go no further: 0 after --help, 2 after one line about a wrong flag.
inline std::optional<int> parse_flags(CLI::App& app, int argc, const char* const* argv) {
  try {
    app.parse(argc, argv);
    return std::nullopt;
  } catch (const CLI::Success& done) {
    return app.exit(done);
  } catch (const CLI::ParseError& error) {
    log(error.what());
    return 2;
  }
}

}  // namespace whichrank
