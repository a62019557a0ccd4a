#pragma once

#include <string>
#include <string_view>

#include "lib/base/text.h"
#include "lib/model/library_code.h"

namespace whichrank::diagnosis {

// "train.py:30 in main"
inline std::string code_place(std::string_view file, std::string_view line, std::string_view function) {
  constexpr std::size_t kLongestPath = 100;
  std::string place(file.substr(file.size() - std::min(file.size(), kLongestPath)));
  place.append(":").append(line);
  if (!function.empty()) place.append(" in ").append(function.substr(0, 60));
  return shorten(printable(place), 180);
}

}  // namespace whichrank::diagnosis
