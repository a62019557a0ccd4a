#pragma once

#include <string>
#include <string_view>

#include "lib/base/text.h"

namespace whichrank::diagnosis {

// Whether a frame is in Python itself or in an installed package, which is seldom where the user must look.
inline bool is_library_code(std::string_view frame) {
  for (const std::string_view part :
       {"-packages/", "/lib/python", "<frozen ", "/torch/", "<string>", "/sglang/srt/", "/vllm/v1/",
        "/vllm/distributed/", "/megatron/core/", "/verl/single_controller/"}) {
    if (frame.find(part) != std::string_view::npos) return true;
  }
  return false;
}

// "train.py:30 in main"
inline std::string code_place(std::string_view file, std::string_view line, std::string_view function) {
  constexpr std::size_t kLongestPath = 100;
  std::string place(file.substr(file.size() - std::min(file.size(), kLongestPath)));
  place.append(":").append(line);
  if (!function.empty()) place.append(" in ").append(function.substr(0, 60));
  return shorten(printable(place), 180);
}

}  // namespace whichrank::diagnosis
