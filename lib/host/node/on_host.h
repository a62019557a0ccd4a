#pragma once

#include <functional>
#include <string>

#include "lib/base/result.h"

// A container sees too little of its node's RDMA. Under NVIDIA's OFED a RoCE GID reads as zeros, and cannot be used,
// outside the network namespace of its interface. In exclusive mode the devices are hidden altogether. And /dev has
// only the devices that were there when the container started.
namespace whichrank::host {

enum class HostParts {
  network,
  network_and_devices,  // /dev and /sys too, at the paths where libibverbs looks for them
};

// Runs `work` on a thread that has those parts of the host whose root is mounted at `root`; so have the threads that it
// starts. Nothing is entered if `root` is "/" or a copy of a host. `work` runs even if the result is an error.
Result<> run_on_host(const std::string& root, HostParts parts, const std::function<void()>& work);

}  // namespace whichrank::host
