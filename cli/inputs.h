#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "lib/base/result.h"

namespace whichrank::cli {

struct Input {
  std::string path;  // "-" is standard input
  std::string pod;
  std::uint64_t size = 0;
};

struct Inputs {
  std::vector<Input> files;  // each pod's together, oldest first
  std::vector<std::string> notes;
};

// Every file at or below `paths`. A path that the user named must exist; trouble further down is a note.
Result<Inputs> find_inputs(const std::vector<std::string>& paths);

}  // namespace whichrank::cli
