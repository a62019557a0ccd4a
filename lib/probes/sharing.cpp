#include "lib/probes/sharing.h"

#include <algorithm>
#include <numeric>

#include "lib/base/text.h"
#include "lib/checks/gpus.h"

namespace whichrank::probes {
namespace {

// The driver's own use, which NVML gives to no process.
constexpr std::int64_t kIdleDriverBytes = 64 << 20;
constexpr std::int64_t kDriverBytesPerContext = 32 << 20;

constexpr std::int64_t kLeastFreeIfShared = std::int64_t{4} << 30;

}  // namespace

// NVIDIA's device plugin lists the pod's own GPUs by UUID. An index there counts in another order than CUDA's.
std::size_t withhold_others_gpus(std::vector<std::unique_ptr<kernels::Device>>& devices, const Settings& settings) {
  if (!checks::exceeds_request(devices.size(), settings)) return 0;
  const auto listed = settings.find("NVIDIA_VISIBLE_DEVICES");
  const std::vector<std::string> own = split(listed != settings.end() ? listed->second : "", ',');
  const std::size_t withheld =
      std::erase_if(devices, [&](const auto& device) { return std::ranges::count(own, device->uuid) == 0; });
  for (const auto& device : devices) {
    std::erase_if(device->info.peers, [&](int peer) {
      return std::ranges::none_of(devices, [&](const auto& other) { return other->info.index == peer; });
    });
  }
  return withheld;
}

// For a partition NVML counts the whole card.
std::int64_t OtherUsers::bytes_at_start(const GpuInfo& gpu) const {
  const auto memory = at_start_.find(gpu.address);
  return memory != at_start_.end() && memory->second.used > kIdleDriverBytes && !gpu.partition ? memory->second.used
                                                                                               : 0;
}

bool OtherUsers::leave_no_room(const GpuInfo& gpu) const {
  return bytes_at_start(gpu) > 0 && !gpu.holds_page_cache && at_start_.at(gpu.address).free < kLeastFreeIfShared;
}

// In a container, some drivers list all processes under the host's ids, and others list only the container's. So ids
// are of no use, but either way what exceeds the use of that many processes is not ours.
std::int64_t OtherUsers::bytes_now(const GpuInfo& gpu, std::size_t own_processes) const {
  if (!monitor_ || gpu.partition) return 0;
  std::vector<std::int64_t> processes = monitor_->bytes_of_processes(gpu.address);
  if (processes.size() < own_processes) return 0;
  std::ranges::sort(processes);
  processes.resize(own_processes);
  const std::int64_t others =
      monitor_->memory_use()[gpu.address].used - std::reduce(processes.begin(), processes.end());
  return others > kIdleDriverBytes + kDriverBytesPerContext * std::ssize(processes) ? others : 0;
}

}  // namespace whichrank::probes
