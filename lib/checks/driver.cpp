#include <algorithm>

#include "lib/checks/gpus.h"

namespace whichrank::checks {
namespace {

bool runtime_works(const Inputs& inputs, int vendor) {
  return !inputs.probes.gpus.empty() && inputs.probes.gpus.front().rocm == (vendor == kAmdVendor);
}

std::vector<std::string> gpus_of(const NodeFacts& node, int vendor) {
  std::vector<std::string> addresses;
  for (const PciDevice& device : node.pci) {
    if (device.is_gpu() && device.vendor == vendor && !device.is_passed_through()) addresses.push_back(device.address);
  }
  return addresses;
}

const DkmsModule* unbuilt_dkms(const NodeFacts& node, const std::string& module) {
  const DkmsModule* unbuilt = nullptr;
  for (const DkmsModule& entry : node.dkms) {
    if (!entry.name.starts_with(module) || entry.name.find("peer") != std::string::npos || entry.name.ends_with("-fs"))
      continue;
    if (entry.built) return nullptr;
    unbuilt = &entry;
  }
  return unbuilt;
}

std::string dkms_command(const NodeFacts& node, const DkmsModule& entry) {
  return fmt::format("sudo dkms install {} -k {}", shell_word(entry.name + "/" + entry.version),
                     shell_word(node.kernel_release));
}

Problem no_module(const NodeFacts& node, const std::string& name, const std::vector<std::string>& gpus) {
  if (!node.modules_read) {
    return {.status = Status::unknown,
            .summary = "The loaded modules could not be read from sysfs.",
            .next = fmt::format("On the node run `lsmod | grep {}`", name)};
  }
  Problem problem{.status = Status::fail,
                  .summary = fmt::format("The {} module is not running, though the node has {} ({}).", name,
                                         counted(gpus.size(), "GPU"), listed(gpus, 2)),
                  .next = fmt::format("On the node run `sudo modprobe {}`, and read `sudo dmesg` if that fails.", name),
                  .cause = "driver-version"};
  if (const DkmsModule* entry = unbuilt_dkms(node, name)) {
    problem.summary += fmt::format(" DKMS has not built it for kernel {}.", node.kernel_release);
    problem.next = fmt::format("On the node run `{} && sudo modprobe {}`", dkms_command(node, *entry), name);
  } else if (name == "nvidia" && node.find_module("nouveau") != nullptr) {
    problem.summary += " nouveau is loaded in its place.";
    problem.next = "On the node, blacklist nouveau, install NVIDIA's driver and reboot.";
  }
  return problem;
}

void judge_libraries(const Inputs& inputs, const KernelModule& module, FindingBuilder& builder) {
  const PodFacts& pod = inputs.pod;
  // NVML always comes with the module. Only libcuda has forward-compatible releases.
  const bool compatible = pod.libcuda.path.find("compat") != std::string::npos || pod.libnvml.version == module.version;
  const DriverLibrary& library = !pod.libnvml.version.empty() || compatible ? pod.libnvml : pod.libcuda;
  const bool differs = !library.version.empty() && !module.version.empty() && library.version != module.version;
  const ProbeStep* start = inputs.probes.find(Task::start);
  const bool refused = start != nullptr && start->outcome == Outcome::version_mismatch;
  if (!differs && !refused) return;
  builder.add({.status = runtime_works(inputs, kNvidiaVendor) ? Status::warn : Status::fail,
               .summary = differs ? fmt::format("The nvidia module is {}, but {} is {}.", module.version, library.path,
                                                library.version)
                                  : fmt::format("{} does not work with the {}: {}.",
                                                pod.libcuda.path.empty() ? "libcuda" : pod.libcuda.path,
                                                trim("nvidia module " + module.version), start->detail),
               .next = cordon(inputs) + " and reboot it, so that the installed driver is the loaded one. Compare `cat "
                                        "/sys/module/nvidia/version` with `modinfo -F version nvidia`",
               .cause = "driver-version"});
}

bool is_in_tree(const KernelModule& amdgpu) {
  return amdgpu.version.empty() && amdgpu.taint.find('O') == std::string::npos;
}

void judge_in_tree(const Inputs& inputs, const KernelModule& module, FindingBuilder& builder) {
  const std::string legacy = setting(inputs.pod, "HSA_ENABLE_IPC_MODE_LEGACY");
  if (legacy == "0") return;
  const bool reboot_pending = !module.installed.empty() && !module.installed.starts_with("kernel/");
  const std::string next = fmt::format(
      "{} Or, with ROCm 6.3 or later, set HSA_ENABLE_IPC_MODE_LEGACY=0.",
      reboot_pending
          ? fmt::format("The DKMS driver is installed ({}): on the node run `sudo update-initramfs -u` and reboot.",
                        module.installed)
          : "On the node install AMD's DKMS driver (`sudo apt install amdgpu-dkms`) and reboot.");
  if (legacy == "1") {
    builder.add(
        {.status = Status::fail,
         .summary =
             "amdgpu is the kernel's in-tree driver, which lacks the legacy IPC that HSA_ENABLE_IPC_MODE_LEGACY=1 "
             "asks for.",
         .next = next,
         .cause = "amdgpu-inbox-driver"});
  } else {
    builder.add(
        {.status = Status::warn,
         .summary =
             "amdgpu is the kernel's in-tree driver, not AMD's DKMS one. GPU IPC fails on it in legacy mode, the "
             "default before ROCm 7.2.",
         .next = next,
         .cause = "amdgpu-inbox-driver"});
  }
}

}  // namespace

Finding judge_driver(const Inputs& inputs, const Thresholds& /*thresholds*/) {
  const NodeFacts& node = inputs.node;
  FindingBuilder builder;
  std::vector<std::string> running;
  for (const auto& [vendor, name] : {std::pair{kNvidiaVendor, std::string("nvidia")}, {kAmdVendor, "amdgpu"}}) {
    // The other maker's card may only drive a screen.
    const int other = vendor == kAmdVendor ? kNvidiaVendor : kAmdVendor;
    const bool other_serves =
        runtime_works(inputs, other) || (vendor == kAmdVendor && !runtime_works(inputs, vendor) &&
                                         node.find_module("nvidia") != nullptr && !gpus_of(node, other).empty());
    const std::vector<std::string> gpus = gpus_of(node, vendor);
    const KernelModule* module = node.find_module(name);
    if (other_serves) continue;
    if (module == nullptr || module->state == "coming" || module->state == "going") {
      if (vendor == kNvidiaVendor) judge_libraries(inputs, {}, builder);
      if (runtime_works(inputs, vendor)) {
        running.push_back(name);
      } else if (!gpus.empty()) {
        builder.add(no_module(node, name, gpus));
      }
      continue;
    }
    const bool in_tree = vendor == kAmdVendor && is_in_tree(*module);
    if (module->state != "live" && module->version.empty() && !runtime_works(inputs, vendor)) {
      builder.add({.status = Status::unknown,
                   .summary = fmt::format("The state of the {} module could not be read.", name),
                   .next = fmt::format("On the node run `cat /sys/module/{}/initstate`", name)});
      continue;
    }
    running.push_back(in_tree ? "in-tree amdgpu" : std::string(trim(name + " " + module->version)));
    builder.details[name] = {{"version", module->version}, {"in_tree", in_tree}};
    if (vendor == kNvidiaVendor) judge_libraries(inputs, *module, builder);
    if (in_tree) judge_in_tree(inputs, *module, builder);
    if (vendor == kAmdVendor && !in_tree) builder.rule_out("amdgpu-inbox-driver");
    if (const DkmsModule* entry = unbuilt_dkms(node, name)) {
      builder.add({.status = Status::warn,
                   .summary = fmt::format("DKMS has not built {} {} for kernel {}, so the module that runs is another.",
                                          entry->name, entry->version, node.kernel_release),
                   .next = fmt::format("On the node run `{}`", dkms_command(node, *entry))});
    }
  }
  if (running.empty() && builder.empty()) {
    const bool unidentified = std::ranges::any_of(
        node.pci, [](const PciDevice& device) { return device.class_code < 0 || device.vendor < 0; });
    if (node.pci_read && !unidentified) return skipped("No GPU here needs a driver.");
    builder.add({.status = Status::unknown,
                 .summary = "No GPU module is loaded, and the PCI devices could not be read from sysfs.",
                 .next = "On the node run `lspci -k -d ::0302`"});
  }
  return builder.finish(fmt::format("{} is running.", listed(running)));
}

}  // namespace whichrank::checks
