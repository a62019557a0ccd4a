#pragma once

#include "lib/host/ranks/threads.h"

// What native frames say of a thread.
namespace whichrank::host {

struct NativeWait {
  enum class Kind : std::uint8_t {
    unknown,
    gpu,          // in the driver
    peers,        // in NCCL, MPI or torch.distributed
    python_lock,  // which another Python thread must release
    own_lock,     // a mutex, with no framework around it that may hold it while it waits for the GPU
  };
  Kind kind = Kind::unknown;
  std::string function;  // the one that the user would know; may be empty
};

NativeWait native_wait_of(const Frames& native);

}  // namespace whichrank::host
