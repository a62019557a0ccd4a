#pragma once

#include <dlfcn.h>

#include "kernels/runtime.h"

namespace whichrank::kernels {

// GKE mounts the driver where the loader does not look.
inline void* open_nvidia_library(const std::string& name) {
  for (const char* folder : {"", "/usr/local/nvidia/lib64/"}) {
    if (void* library = ::dlopen((folder + name).c_str(), RTLD_LAZY | RTLD_LOCAL)) return library;
  }
  throw Failure(Outcome::absent, name + " could not be loaded");
}

#ifdef WHICHRANK_WITHOUT_NVML
inline std::unique_ptr<Monitor> open_nvml() { throw Failure(Outcome::absent, "this build has no NVML support"); }
#else
std::unique_ptr<Monitor> open_nvml();
#endif

}  // namespace whichrank::kernels
