#include <algorithm>

#include "lib/checks/gpus.h"
#include "lib/checks/traffic.h"

namespace whichrank::checks {
namespace {

struct HandleKind {
  const char* name;
  Task export_task;
  Task import_task;
};

constexpr HandleKind kCuMem{"cuMem", Task::export_cumem, Task::import_cumem};
constexpr HandleKind kLegacy{"legacy", Task::export_legacy, Task::import_legacy};

// NCCL's own rule.
bool job_uses_cumem(const Inputs& inputs, const GpuInfo& gpu) {
  return gpu.cumem && setting(inputs.pod, "NCCL_CUMEM_ENABLE") != "0";
}

// The step that decides: the export if it went wrong, or else the import. Null if that never ran.
const ProbeStep* deciding_step(const Inputs& inputs, const GpuInfo& gpu, const HandleKind& kind) {
  const ProbeStep* exported = inputs.probes.find(kind.export_task, gpu.index);
  return exported == nullptr || !exported->ok() ? exported : inputs.probes.find(kind.import_task, gpu.index);
}

// Start-up holds the driver's global lock, and every other call waits for it.
bool driver_is_still_starting(const Inputs& inputs) {
  return std::ranges::any_of(inputs.probes.steps, [](const ProbeStep& step) {
    return step.is_start_up() && step.outcome == Outcome::stalled;
  });
}

Problem refusal(const Inputs& inputs, const GpuInfo& gpu, const HandleKind& kind, const ProbeStep& step) {
  const bool stalled = step.outcome == Outcome::stalled;
  Problem problem{
      .status = Status::fail,
      .summary = fmt::format("{} cannot {} a {} IPC handle: {}.", gpu_name(inputs, gpu.index),
                             step.task == kind.export_task ? "export" : "import", kind.name,
                             stalled ? fmt::format("the driver hung for {:.0f} s", step.seconds) : step.detail),
      .next = service_gpu(inputs, gpu.address)};
  if (stalled && (is_shared(gpu) || driver_is_still_starting(inputs))) problem.status = Status::warn;
  if (stalled) return problem;
  if (gpu.rocm) {
    problem.next =
        "Install AMD's DKMS driver (amdgpu-dkms) on the node or, with ROCm 6.3 or later, set "
        "HSA_ENABLE_IPC_MODE_LEGACY=0.";
    return problem;
  }
  const bool is_cumem = &kind == &kCuMem;
  const ProbeStep* other = deciding_step(inputs, gpu, is_cumem ? kLegacy : kCuMem);
  if (other != nullptr && other->ok() && is_cumem == job_uses_cumem(inputs, gpu)) {
    problem.next = fmt::format("The other kind of handle works here: set NCCL_CUMEM_ENABLE={}.", is_cumem ? 0 : 1);
    if (is_cumem && !gpu.partition) problem.summary += unless_image_sets("NCCL_CUMEM_ENABLE=0");
  }
  return problem;
}

std::optional<Problem> judge_kind(const Inputs& inputs, const Thresholds& thresholds, const GpuInfo& gpu,
                                  const HandleKind& kind) {
  const ProbeStep* step = deciding_step(inputs, gpu, kind);
  if (step != nullptr && step->ok()) return std::nullopt;
  const ProbeStep* importer = inputs.probes.find(Task::importer_start, gpu.index);
  if (importer == nullptr) importer = inputs.probes.find(Task::importer_start);
  const ProbeStep* context = inputs.probes.find(Task::context, gpu.index);
  if (step == nullptr && context != nullptr && context->ok() && importer != nullptr && !importer->ok()) {
    return Problem{
        .status = Status::unknown,
        .summary = fmt::format("A second process could not open {}: {}.", gpu_name(inputs, gpu.index),
                               importer->outcome == Outcome::stalled ? "the driver was too slow" : importer->detail),
        .next = fmt::format("On the node run `{}`", inspect_gpu(inputs, gpu.address))};
  }
  if (step == nullptr || (step->outcome != Outcome::refused && step->outcome != Outcome::stalled &&
                          step->outcome != Outcome::unsupported)) {
    Problem problem = step_problem(inputs, gpu, step, fmt::format("the {} IPC test", kind.name));
    if (gpu.rocm && problem.status == Status::fail && thresholds.at("block_on_rocm") == 0)
      problem.status = Status::warn;
    return problem;
  }

  Problem problem = refusal(inputs, gpu, kind, *step);
  if (gpu.partition && !gpu.rocm) {
    problem.status = Status::unknown;
    problem.summary += " It is a MIG instance, where IPC is limited.";
    problem.next = "If the job's ranks share memory, give it whole GPUs.";
  } else if (gpu.rocm && thresholds.at("block_on_rocm") == 0) {
    problem.status = Status::warn;
    problem.summary += " The job's own ROCm runtime may do better than ours.";
  } else if (step->outcome != Outcome::stalled && (&kind == &kCuMem) != job_uses_cumem(inputs, gpu)) {
    problem.status = Status::warn;
    problem.summary += " NCCL will use the other kind.";
    problem.next = fmt::format("If the job shares GPU memory by other means, on the node run `{}`",
                               inspect_gpu(inputs, gpu.address));
  } else if (step->outcome != Outcome::stalled && has_one_rank(inputs)) {
    problem.status = Status::warn;
    problem.summary += " A job of one rank needs none for NCCL.";
  } else if (gpu.unified_memory || gpu.mps) {
    problem.status = Status::warn;
  }
  return problem;
}

}  // namespace

Finding judge_gpu_ipc(const Inputs& inputs, const Thresholds& thresholds) {
  if (auto finding = without_gpus(inputs)) return *finding;
  FindingBuilder builder;
  builder.details["gpus"] = inputs.probes.gpus;
  builder.details["steps"] = steps_json(inputs, {Task::start, Task::context, Task::importer_start, Task::export_cumem,
                                                 Task::import_cumem, Task::export_legacy, Task::import_legacy});
  std::size_t tested = 0;
  bool both_kinds = true;
  for (const GpuInfo& gpu : inputs.probes.gpus) {
    if (gpu.exclusive) continue;
    ++tested;
    both_kinds &= gpu.cumem;
    std::optional<Problem> first = gpu.cumem ? judge_kind(inputs, thresholds, gpu, kCuMem) : std::nullopt;
    if (first) builder.add(*first);
    if (auto second = judge_kind(inputs, thresholds, gpu, kLegacy);
        second && !(first && first->status == second->status)) {
      builder.add(*second);
    }
  }
  if (tested == 0) return skipped("Exclusive compute mode allows no second process.");
  if (builder.empty()) builder.rule_out("gpu-not-exposed");
  return builder.finish(fmt::format("A second process verified {} through {} handles.", counted(tested, "GPU"),
                                    both_kinds ? "cuMem and legacy" : "legacy"));
}

}  // namespace whichrank::checks
