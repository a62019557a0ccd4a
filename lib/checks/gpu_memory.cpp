#include <algorithm>

#include "lib/checks/gpus.h"

namespace whichrank::checks {

Finding judge_gpu_memory(const Inputs& inputs, const Thresholds& thresholds) {
  constexpr double kSmallestTimed = 2.0 * (1 << 30);  // below this, the cache and the launch decide the speed
  if (auto finding = without_gpus(inputs)) return *finding;
  FindingBuilder builder;
  builder.details["steps"] = steps_json(inputs, {Task::memory});
  double bytes = 0;
  std::string speed;
  double lowest_percent = 0;
  bool partial = false;
  for (const GpuInfo& gpu : inputs.probes.gpus) {
    const ProbeStep* step = inputs.probes.find(Task::memory, gpu.index);
    if (step == nullptr || !step->ok()) {
      builder.add(step_problem(inputs, gpu, step, "the memory test"));
      continue;
    }
    bytes += step->figure("bytes");
    partial |= is_shared(gpu) || gpu.unified_memory;
    if (is_shared(gpu) || gpu.partition || gpu.peak_bytes_per_second <= 0 || step->figure("bytes") < kSmallestTimed)
      continue;
    const double rate = step->figure("bytes_per_second");
    const double percent = 100 * rate / gpu.peak_bytes_per_second;
    if (speed.empty() || percent < lowest_percent) {
      lowest_percent = percent;
      speed = fmt::format(" at {:.0f} GB/s, {:.0f}% of peak", rate / 1e9, percent);
    }
    if (percent < thresholds.at("min_bandwidth_percent")) {
      builder.add({.status = Status::warn,
                   .summary = fmt::format("The memory of {} moves {:.0f} GB/s, {:.0f}% of its peak.",
                                          gpu_name(inputs, gpu.index), rate / 1e9, percent),
                   .next = fmt::format("On the node, look at its clocks and temperature: `{}`",
                                       inspect_gpu(inputs, gpu.address))});
    }
  }
  return builder.finish(fmt::format("Verified {} on {}{}{}.", size_text(bytes),
                                    counted(inputs.probes.gpus.size(), "GPU"), speed,
                                    partial ? "; memory that is shared gets only a small test" : ""));
}

}  // namespace whichrank::checks
