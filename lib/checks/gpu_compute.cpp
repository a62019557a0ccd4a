#include <algorithm>

#include "lib/checks/gpus.h"

namespace whichrank::checks {
namespace {

// Its time says something about it only if it had the GPU to itself.
const ProbeStep* timed_step(const Inputs& inputs, const GpuInfo& gpu) {
  const ProbeStep* step = inputs.probes.find(Task::compute, gpu.index);
  return step != nullptr && step->ok() && !is_shared(gpu) && step->figure("kernel_seconds") > 0 ? step : nullptr;
}

void judge_speed(const Inputs& inputs, const Thresholds& thresholds, const GpuInfo& gpu, FindingBuilder& builder) {
  const ProbeStep* own = timed_step(inputs, gpu);
  std::vector<double> others;
  for (const GpuInfo& sibling : inputs.probes.gpus) {
    const ProbeStep* step = timed_step(inputs, sibling);
    if (step != nullptr && step != own && sibling.name == gpu.name) others.push_back(step->figure("kernel_seconds"));
  }
  if (own == nullptr || others.empty()) return;
  const double percent = 100 * median(others) / own->figure("kernel_seconds");
  if (percent >= thresholds.at("min_speed_percent")) return;
  builder.add({.status = Status::warn,
               .summary = fmt::format("{} computes at {:.0f}% of the speed of its siblings.",
                                      gpu_name(inputs, gpu.index), percent),
               .next = fmt::format("On the node, look at its clocks, power limit and temperature: `{}`",
                                   inspect_gpu(inputs, gpu.address))});
}

}  // namespace

Finding judge_gpu_compute(const Inputs& inputs, const Thresholds& thresholds) {
  if (auto finding = without_gpus(inputs)) return *finding;
  FindingBuilder builder;
  builder.details["steps"] = steps_json(inputs, {Task::compute});
  const bool some_gpu_agrees = std::ranges::any_of(inputs.probes.steps_of(Task::compute), &ProbeStep::ok);
  int seen = 0;
  int units = 0;
  bool tensor = true;
  for (const GpuInfo& gpu : inputs.probes.gpus) {
    const ProbeStep* step = inputs.probes.find(Task::compute, gpu.index);
    if (step != nullptr && step->ok()) {
      seen += static_cast<int>(step->figure("units_seen"));
      units += gpu.units;
      tensor &= step->figure("tensor") != 0;
      judge_speed(inputs, thresholds, gpu, builder);
      continue;
    }
    Problem problem = step_problem(inputs, gpu, step, "the compute test");
    // Hardware fails one unit at a time. A chip that our kernel does not suit fails in all of them.
    if (step != nullptr && step->outcome == Outcome::wrong_data && !some_gpu_agrees && step->figure("units_seen") > 1 &&
        step->figure("units_wrong") == step->figure("units_seen")) {
      problem = {.status = Status::warn,
                 .summary = problem.summary + " All units are wrong alike, so the test itself may be at fault.",
                 .next = "Report it to whichrank, with the file from `whichrank-preflight --capture report.tar.gz`"};
    }
    builder.add(std::move(problem));
  }
  const bool rocm = inputs.probes.gpus.front().rocm;
  return builder.finish(fmt::format("{} of {} {} on {} gave the known answers{}.", seen, units, rocm ? "CUs" : "SMs",
                                    counted(inputs.probes.gpus.size(), "GPU"),
                                    tensor ? ", tensor cores included" : ""));
}

}  // namespace whichrank::checks
