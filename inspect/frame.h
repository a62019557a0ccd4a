#pragma once

#include <cstddef>
#include <string>

namespace whichrank::inspect {

inline constexpr std::size_t kMostFrames = 64;

// What is not known is empty, or 0.
struct Frame {
  std::string function;
  std::string module;
  std::string file;
  int line = 0;
};

}  // namespace whichrank::inspect
