#pragma once

#include <string_view>

namespace whichrank {

// Whether a frame is in Python itself or in an installed package, which is seldom where the user must look.
inline bool is_library_code(std::string_view frame) {
  for (const std::string_view part :
       {"-packages/", "/lib/python", "<frozen ", "/torch/", "<string>", "/sglang/srt/", "/vllm/v1/",
        "/vllm/distributed/", "/megatron/core/", "/verl/single_controller/", "/torchinductor_", "<eval_with_key>"}) {
    if (frame.find(part) != std::string_view::npos) return true;
  }
  return false;
}

}  // namespace whichrank
