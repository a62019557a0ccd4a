#pragma once

#include <string_view>

namespace whichrank {

// Inductor names the code that it generates "c", a hash of 51 characters, and ".py", wherever its cache is.
inline bool is_inductors_code(std::string_view frame) {
  constexpr std::size_t kNameLength = 52;
  const std::size_t end = frame.find(".py");
  if (end == std::string_view::npos || end <= kNameLength) return false;
  const std::string_view name = frame.substr(end - kNameLength - 1, kNameLength + 1);
  return name.starts_with("/c") &&
         name.find_first_not_of("abcdefghijklmnopqrstuvwxyz234567", 1) == std::string_view::npos;
}

// Whether a frame is in Python itself or in an installed package, which is seldom where the user must look.
inline bool is_library_code(std::string_view frame) {
  for (const std::string_view part :
       {"-packages/", "/lib/python", "<frozen ", "/torch/", "<string>", "/sglang/srt/", "/vllm/v1/",
        "/vllm/distributed/", "/megatron/core/", "/verl/single_controller/", "/torchinductor_", "<eval_with_key>"}) {
    if (frame.find(part) != std::string_view::npos) return true;
  }
  return is_inductors_code(frame);
}

}  // namespace whichrank
