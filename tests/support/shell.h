#pragma once

#include <string>

namespace whichrank::test {

struct Outcome {
  int status = -1;
  std::string out;
  std::string err;
};

// Runs a bash command line with the built programs first on PATH.
Outcome shell(const std::string& command);

}  // namespace whichrank::test
