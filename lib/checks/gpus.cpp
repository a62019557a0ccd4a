#include "lib/checks/gpus.h"

#include <algorithm>

namespace whichrank::checks {
namespace {

bool is_amd(const Inputs& inputs, const std::string& address) {
  if (const PciDevice* device = inputs.node.find_pci(address)) return device->vendor == kAmdVendor;
  return !inputs.probes.gpus.empty() && inputs.probes.gpus.front().rocm;
}

bool chooses_gpus(const Settings& settings) {
  return settings.contains("CUDA_VISIBLE_DEVICES") || settings.contains("HIP_VISIBLE_DEVICES") ||
         settings.contains("ROCR_VISIBLE_DEVICES");
}

bool withheld_gpus(const Inputs& inputs) {
  const ProbeStep* start = inputs.probes.find(Task::start);
  return start != nullptr && start->figure("withheld") > 0;
}

}  // namespace

std::vector<std::string> job_gpus(const Inputs& inputs) {
  if (inputs.probes.gpus.empty()) return inputs.pod.gpus;
  std::vector<std::string> addresses;
  for (const GpuInfo& gpu : inputs.probes.gpus) {
    if (std::ranges::count(addresses, gpu.address) == 0) addresses.push_back(gpu.address);
  }
  return addresses;
}

std::vector<const PciDevice*> job_gpu_devices(const Inputs& inputs) {
  std::vector<const PciDevice*> devices;
  for (const std::string& address : job_gpus(inputs)) {
    if (const PciDevice* device = inputs.node.find_pci(address)) devices.push_back(device);
  }
  return devices;
}

std::vector<const PciDevice*> node_gpu_devices(const NodeFacts& node) {
  std::vector<const PciDevice*> devices;
  for (const PciDevice& device : node.pci) {
    if (device.is_gpu() && !device.is_passed_through()) devices.push_back(&device);
  }
  return devices;
}

bool hides_gpus(const PodFacts& pod) { return chooses_gpus(pod.settings); }

bool exceeds_request(std::size_t gpus, const Settings& settings) {
  const auto setting = settings.find(kGpusSetting);
  const std::int64_t requested = setting != settings.end() ? parse_int(setting->second).value_or(0) : 0;
  return requested > 0 && std::cmp_greater(gpus, requested) && !chooses_gpus(settings);
}

bool sees_others_gpus(const Inputs& inputs) {
  return withheld_gpus(inputs) || exceeds_request(inputs.pod.gpu_device_files, inputs.pod.settings);
}

std::string gpu_name(const Inputs& inputs, int index) {
  const GpuInfo* gpu = inputs.probes.find_gpu(index);
  return gpu != nullptr ? fmt::format("GPU {} ({})", index, gpu->address) : fmt::format("GPU {}", index);
}

bool is_shared(const GpuInfo& gpu) { return gpu.mps || gpu.others_bytes > 0; }

std::optional<Finding> without_gpus(const Inputs& inputs) {
  if (inputs.pod.captured) return skipped("It needs a live GPU.");
  if (!inputs.probes.gpus.empty()) return std::nullopt;
  if (withheld_gpus(inputs)) {
    return Finding{
        .status = Status::unknown,
        .summary = "No GPU was probed: this pod can open more than it asked for, and the others may be other pods'.",
        .next = "Run the pod unprivileged, or name its own GPUs in CUDA_VISIBLE_DEVICES or ROCR_VISIBLE_DEVICES."};
  }
  const ProbeStep* start = inputs.probes.find(Task::start);
  const bool found_none = start == nullptr || start->outcome == Outcome::absent || start->outcome == Outcome::no_device;
  if (inputs.pod.gpus.empty() && found_none) return skipped("This job has no GPU.");
  const bool slow = start != nullptr && start->outcome == Outcome::stalled;
  const bool amd = !inputs.pod.gpus.empty() && is_amd(inputs, inputs.pod.gpus.front());
  Finding finding{
      .status = Status::unknown,
      .summary = fmt::format("No GPU could be probed: {}.", start != nullptr ? start->detail : "no probe ran"),
      .next = "See that `nvidia-smi` works in this pod."};
  if (slow) {
    finding.summary = fmt::format("The GPU driver had not started after {:.0f} s.", start->seconds);
    finding.next = "On the node, see that persistence mode is on: `nvidia-smi -q | grep Persistence`";
  }
  if (amd) finding.next = "Use the ROCm image of whichrank, and see that `rocminfo` works in this pod.";
  return finding;
}

std::string inspect_gpu(const Inputs& inputs, const std::string& address) {
  return (is_amd(inputs, address) ? "amd-smi metric --gpu " : "nvidia-smi -q -i ") + shell_word(address);
}

std::string service_gpu(const Inputs& inputs, const std::string& address) {
  return fmt::format("{}, then on it run `{}` and `{} {}`; replace the GPU if the fault returns.", cordon(inputs),
                     inspect_gpu(inputs, address),
                     is_amd(inputs, address) ? "amd-smi reset --gpureset --gpu" : "nvidia-smi --gpu-reset -i",
                     shell_word(address));
}

Problem step_problem(const Inputs& inputs, const GpuInfo& gpu, const ProbeStep* step, std::string_view work) {
  const std::string name = gpu_name(inputs, gpu.index);
  const std::string look = fmt::format("On the node run `{}`", inspect_gpu(inputs, gpu.address));
  if (const ProbeStep* context = inputs.probes.find(Task::context, gpu.index); context != nullptr && !context->ok()) {
    if (context->outcome == Outcome::stalled) {
      return {.status = Status::unknown,
              .summary = fmt::format("The driver took over {:.0f} s to open {}.", context->seconds, name),
              .next = look};
    }
    if (context->outcome == Outcome::memory_limit) {
      return {.status = Status::unknown,
              .summary = fmt::format("No GPU was probed: {}.", context->detail),
              .next = "Raise the memory limit of the container whichrank-preflight."};
    }
    step = context;
    work = "start-up";
  }
  if (step == nullptr)
    return {
        .status = Status::unknown, .summary = fmt::format("{} did not get as far as {}.", name, work), .next = look};

  const std::string service = service_gpu(inputs, gpu.address);
  switch (step->outcome) {
    case Outcome::wrong_data:
      return {.status = Status::fail,
              .summary = fmt::format("{} gave wrong data in {}: {}.", name, work, step->detail),
              .next = service,
              .cause = "gpu-fault"};
    case Outcome::hardware_error:
      return {.status = Status::fail,
              .summary = fmt::format("{} had a hardware error in {}: {}.", name, work, step->detail),
              .next = service,
              .cause = "gpu-fault"};
    case Outcome::hung:
      if (!is_shared(gpu))
        return {.status = Status::fail,
                .summary = fmt::format("{} hung in {}: {}.", name, work, step->detail),
                .next = service,
                .cause = "gpu-fault"};
      return {.status = Status::warn,
              .summary = fmt::format("{} is shared with other processes, and did not finish {}: {}.", name, work,
                                     step->detail),
              .next = look};
    case Outcome::stalled:
      return {.status = Status::warn,
              .summary = fmt::format("The driver gave no answer for {:.0f} s in {} of {}.", step->seconds, work, name),
              .next = look};
    case Outcome::refused:
      return {.status = Status::warn,
              .summary = fmt::format("{} failed in {}: {}.", name, work, step->detail),
              .next = look};
    case Outcome::unavailable:
      if (!gpu.exclusive && !gpu.partition && !is_shared(gpu)) {
        return {.status = Status::fail,
                .summary = fmt::format("{} is unavailable, though no other process uses it: {}.", name, step->detail),
                .next = service,
                .cause = "gpu-fault"};
      }
      [[fallthrough]];
    case Outcome::busy:
      return {.status = Status::unknown,
              .summary = fmt::format("{} is in use by others, which prevented {}: {}.", name, work, step->detail),
              .next = look};
    default:
      return {.status = Status::unknown,
              .summary = fmt::format("{} could not be put through {}: {}.", name, work, step->detail),
              .next = look};
  }
}

Link link_between(const Inputs& inputs, const std::string& a, const std::string& b) {
  const PciDevice* first = inputs.node.find_pci(a);
  const PciDevice* second = inputs.node.find_pci(b);
  if (first != nullptr && second != nullptr && first->xgmi_known && second->xgmi_known) {
    return std::ranges::count(first->xgmi_peers, b) > 0 ? Link::direct : Link::pcie;
  }
  const auto health = std::ranges::find(inputs.probes.health, a, &GpuHealth::address);
  if (health == inputs.probes.health.end() || !health->nvlink_known) return Link::not_known;
  return std::ranges::count(health->nvlink_peers, b) > 0 ? Link::direct : Link::pcie;
}

Json steps_json(const Inputs& inputs, std::initializer_list<Task> tasks) {
  Json steps = Json::array();
  for (const ProbeStep& step : inputs.probes.steps) {
    if (std::ranges::count(tasks, step.task) > 0) steps.push_back(step);
  }
  return steps;
}

}  // namespace whichrank::checks
