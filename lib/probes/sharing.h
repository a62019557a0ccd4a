#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "lib/probes/gpu.h"

// Who else uses a GPU, and so what the probes may do with it.

namespace whichrank::probes {

// Removes the GPUs that may be other pods', and returns how many it removed. A privileged pod can open them all.
std::size_t withhold_others_gpus(std::vector<std::unique_ptr<kernels::Device>>& devices, const Settings& settings);

// What the management library says of the users of each GPU. Without one, it knows of none.
class OtherUsers {
 public:
  OtherUsers() = default;

  // Call it before any of our processes has a context.
  explicit OtherUsers(std::shared_ptr<kernels::Monitor> monitor)
      : monitor_(std::move(monitor)), at_start_(monitor_->memory_use()) {}

  std::int64_t bytes_at_start(const GpuInfo& gpu) const;

  // Others have left so little memory that our contexts could take what they are about to ask for.
  bool leave_no_room(const GpuInfo& gpu) const;

  // It finds those that came while we started. `own_processes` must have their contexts, and be idle.
  std::int64_t bytes_now(const GpuInfo& gpu, std::size_t own_processes) const;

 private:
  std::shared_ptr<kernels::Monitor> monitor_;
  std::map<std::string, kernels::MemoryUse> at_start_;
};

}  // namespace whichrank::probes
