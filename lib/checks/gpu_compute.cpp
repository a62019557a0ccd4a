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

// Hardware fails in a few units. Where our kernel does not suit a model, most units of all its GPUs get the same
// kind of sum wrong.
bool may_be_our_mistake(const Inputs& inputs, const GpuInfo& gpu, const ProbeStep& step) {
  const bool sibling_agrees = std::ranges::any_of(inputs.probes.gpus, [&](const GpuInfo& sibling) {
    const ProbeStep* theirs = inputs.probes.find(Task::compute, sibling.index);
    return sibling.name == gpu.name && theirs != nullptr && theirs->ok();
  });
  const double seen = step.figure("units_seen");
  return step.outcome == Outcome::wrong_data && !sibling_agrees && seen > 1 &&
         step.figure("units_with_rarest_error") > seen / 2;
}

// A format counts as tested only if it was on every GPU.
std::string tensor_text(const Inputs& inputs) {
  const std::vector<const ProbeStep*> steps = inputs.probes.steps_of(Task::compute);
  std::vector<std::string> tested;
  std::vector<std::string> untested;
  for (const char* format : kTensorFormats) {
    const bool by_all = std::ranges::all_of(steps, [&](const ProbeStep* step) { return step->figure(format) != 0; });
    (by_all ? tested : untested).emplace_back(format);
  }
  if (tested.empty()) return ". Not tested: tensor cores.";
  return fmt::format(", tensor cores included: {}.{}", listed(tested, kTensorFormats.size()),
                     untested.empty() ? "" : " Not tested: " + listed(untested, kTensorFormats.size()) + ".");
}

}  // namespace

Finding judge_gpu_compute(const Inputs& inputs, const Thresholds& thresholds) {
  if (auto finding = without_gpus(inputs)) return *finding;
  FindingBuilder builder;
  builder.details["steps"] = steps_json(inputs, {Task::compute});
  int seen = 0;
  int units = 0;
  for (const GpuInfo& gpu : inputs.probes.gpus) {
    const ProbeStep* step = inputs.probes.find(Task::compute, gpu.index);
    if (step != nullptr && step->ok()) {
      seen += static_cast<int>(step->figure("units_seen"));
      units += gpu.units;
      judge_speed(inputs, thresholds, gpu, builder);
      continue;
    }
    Problem problem = step_problem(inputs, gpu, step, "the compute test");
    if (step != nullptr && may_be_our_mistake(inputs, gpu, *step)) {
      problem = {.status = Status::warn,
                 .summary = problem.summary + " Most units are wrong alike, so the test itself may be at fault.",
                 .next = "Report it to whichrank, with the file from `whichrank-preflight --capture report.tar.gz`"};
    }
    builder.add(std::move(problem));
  }
  const bool rocm = inputs.probes.gpus.front().rocm;
  return builder.finish(fmt::format("{} of {} {} on {} gave the known answers{}", seen, units, rocm ? "CUs" : "SMs",
                                    counted(inputs.probes.gpus.size(), "GPU"), tensor_text(inputs)));
}

}  // namespace whichrank::checks
