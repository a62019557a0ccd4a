#include <algorithm>
#include <set>

#include "lib/checks/gpus.h"

namespace whichrank::checks {
namespace {

// Time slices of one GPU are counted apart in the request, but NVIDIA's device plugin lists the GPU by its one UUID.
std::optional<std::size_t> distinct_gpus_listed(const PodFacts& pod) {
  const std::vector<std::string> listed = split(setting(pod, "NVIDIA_VISIBLE_DEVICES"), ',');
  const auto names_a_gpu = [](const std::string& entry) { return entry.starts_with("GPU-") || parse_int(entry); };
  if (listed.empty() || !std::ranges::all_of(listed, names_a_gpu)) return std::nullopt;
  return std::set(listed.begin(), listed.end()).size();
}

// The runtime's list is the job's view. Where it has none, or a variable shortens it, the devices themselves count.
std::size_t gpus_present(const Inputs& inputs) {
  if (!inputs.probes.gpus.empty() && !hides_gpus(inputs.pod)) return inputs.probes.gpus.size();
  const auto answering = std::ranges::count(inputs.probes.health, false, &GpuHealth::lost);
  return std::max({inputs.probes.gpus.size(), inputs.pod.gpus.size(), static_cast<std::size_t>(answering),
                   static_cast<std::size_t>(inputs.pod.gpu_device_files)});
}

Problem no_gpu(const Inputs& inputs, std::size_t requested) {
  const std::size_t on_bus = node_gpu_devices(inputs.node).size();
  const std::string summary = fmt::format("This pod asked for {} and has none.", counted(requested, "GPU"));
  if (on_bus == 0 && inputs.node.pci_read) {
    return {.status = Status::fail,
            .summary = summary + " The node advertises GPUs, but has none on its PCI bus.",
            .next = cordon(inputs) + ", then on it run `lspci -d ::0302` and restart its GPU device plugin.",
            .cause = "gpu-not-exposed"};
  }
  return {.status = Status::fail,
          .summary = summary + " The container runtime added no GPU device.",
          .next =
              "See that the pod's runtimeClassName, or the node's default runtime, is the GPU vendor's: "
              "`kubectl get runtimeclass`",
          .cause = "gpu-not-exposed"};
}

}  // namespace

Finding judge_gpu_allocation(const Inputs& inputs, const Thresholds& /*thresholds*/) {
  const std::int64_t number = parse_int(setting(inputs.pod, kGpusSetting)).value_or(0);
  if (number <= 0) return skipped("No number of GPUs is known to have been requested.");
  const auto requested = static_cast<std::size_t>(number);
  const std::size_t present = gpus_present(inputs);
  FindingBuilder builder;
  builder.details = {{"requested", requested}, {"present", present}};
  // CUDA lists one MIG instance, however many the pod has.
  const bool divided =
      std::ranges::any_of(inputs.probes.gpus, [](const GpuInfo& gpu) { return gpu.partition || gpu.mps; }) ||
      std::ranges::any_of(inputs.probes.health, &GpuHealth::mig);
  const bool for_virtual_machine = std::ranges::any_of(
      inputs.node.pci, [](const PciDevice& device) { return device.is_gpu() && device.is_passed_through(); });
  if (present == 0 && for_virtual_machine) return skipped("This node passes its GPUs through to virtual machines.");
  const std::optional<std::size_t> listed = distinct_gpus_listed(inputs.pod);
  if (present == 0) {
    builder.add(no_gpu(inputs, requested));
  } else if (present < std::min(requested, listed.value_or(requested)) && !divided) {
    // Without the plugin's list, a pod that can use every device that it was given may have several slices of each.
    const auto files = static_cast<std::size_t>(inputs.pod.gpu_device_files);
    const bool may_be_slices = (present == 1 && files <= 1) || (!listed && files == present);
    builder.add(
        {.status = may_be_slices ? Status::warn : Status::fail,
         .summary = fmt::format("This pod asked for {} and has {}.{}", counted(requested, "GPU"), present,
                                may_be_slices ? " They may be time slices of what it has." : ""),
         .next = cordon(inputs) + ", and compare `nvidia-smi -L` or `amd-smi list` on it with what it advertises.",
         .cause = "gpu-not-exposed"});
  }
  return builder.finish(fmt::format("This pod asked for {} and has {}.", counted(requested, "GPU"), present));
}

}  // namespace whichrank::checks
