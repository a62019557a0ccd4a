#include <algorithm>
#include <set>

#include "lib/checks/gpus.h"
#include "lib/checks/xid.h"

namespace whichrank::checks {
namespace {

constexpr const char* kFabricStep =
    "On the node run `systemctl status nvidia-fabricmanager`; its version must equal the driver's.";

class HealthJudge {
 public:
  HealthJudge(const Inputs& inputs, const Thresholds& thresholds)
      : inputs_(inputs), thresholds_(thresholds), gpus_(job_gpus(inputs)) {
    // A GPU that is lost is in no runtime's list.
    const bool narrowed = inputs.pod.settings.contains("CUDA_VISIBLE_DEVICES") ||
                          inputs.pod.settings.contains("HIP_VISIBLE_DEVICES") ||
                          inputs.pod.settings.contains("ROCR_VISIBLE_DEVICES");
    for (const std::string& address : inputs.pod.gpus) {
      if (!narrowed && !is_ours(address)) gpus_.push_back(address);
    }
    narrowed_ = narrowed;
  }

  Finding judge() {
    const ProbeStep* start = inputs_.probes.find(Task::start);
    if (start != nullptr && start->outcome == Outcome::fabric_not_ready) {
      tally_.add({Status::fail, fmt::format("The NVLink fabric is not ready: {}.", start->detail), kFabricStep,
                  "fabric-manager"});
    }
    judge_count();
    if (gpus_.empty() && inputs_.probes.health.empty() && tally_.empty()) return skipped("This job has no GPU.");
    judge_xids();
    for (const GpuHealth& health : inputs_.probes.health) judge_nvml(health);
    for (const std::string& address : gpus_) judge_sysfs(address);
    for (const GpuInfo& gpu : inputs_.probes.gpus) judge_leftovers(gpu);
    if (!inputs_.probes.health.empty()) tally_.details["gpus"] = inputs_.probes.health;
    tally_.details["steps"] = steps_json(inputs_, {Task::health});
    if (tally_.empty() && seen_.size() < gpus_.size()) return unseen();
    return tally_.finish(fmt::format("{} no memory error, slowdown or fabric fault{}.",
                                     seen_.size() == 1 ? "1 GPU reports" : counted(seen_.size(), "GPU") + " report",
                                     inputs_.node.kernel_log_read ? "" : "; the kernel log could not be read"));
  }

 private:
  bool is_ours(const std::string& address) const { return std::ranges::count(gpus_, address) > 0; }

  std::string name_of(const std::string& address) const {
    const auto gpu = std::ranges::find(inputs_.probes.gpus, address, &GpuInfo::address);
    return gpu != inputs_.probes.gpus.end() ? gpu_name(inputs_, gpu->index) : "GPU " + address;
  }

  void broken(const std::string& address, const std::string& what) {
    tally_.add(
        {Status::fail, fmt::format("{} {}.", name_of(address), what), service_gpu(inputs_, address), "gpu-fault"});
  }

  void doubtful(const std::string& address, const std::string& what) {
    tally_.add({Status::warn, fmt::format("{} {}.", name_of(address), what),
                fmt::format("On the node run `{}`", inspect_gpu(inputs_, address))});
  }

  Finding unseen() const {
    if (inputs_.pod.captured) return skipped("Its files show no fault, and the rest needs a live GPU.");
    const ProbeStep* step = inputs_.probes.find(Task::health);
    const std::string why = step == nullptr || step->detail.empty() ? "" : ": " + step->detail;
    return {.status = Status::unknown,
            .summary = fmt::format("The error counters of {} could not be read{}.",
                                   counted(gpus_.size() - seen_.size(), "GPU"), why),
            .next = fmt::format("Run `{}` in this pod; NVIDIA_DRIVER_CAPABILITIES must include utility.",
                                inspect_gpu(inputs_, gpus_.front()))};
  }

  void judge_count() {
    const auto expected = static_cast<std::size_t>(thresholds_.at("expected_gpus"));
    const auto on_bus = static_cast<std::size_t>(std::ranges::count_if(inputs_.node.pci, &PciDevice::is_gpu));
    if (on_bus < expected && inputs_.node.pci_read && (on_bus > 0 || !gpus_.empty())) {
      tally_.add({Status::fail,
                  fmt::format("This node has {} on its PCI bus, but should have {}.", counted(on_bus, "GPU"), expected),
                  cordon(inputs_) + ", and compare `lspci -d ::0302` on it with a healthy node.", "gpu-fault"});
    }
  }

  void judge_xids() {
    std::set<std::pair<std::string, int>> told;
    for (auto line = inputs_.node.kernel_log.rbegin(); line != inputs_.node.kernel_log.rend(); ++line) {
      const std::optional<Xid> xid = hardware_xid(line->text);
      const double minutes = (inputs_.node.uptime - line->seconds_since_boot) / 60;
      if (!xid || !is_ours(xid->address) || inputs_.node.uptime < 0 || minutes > thresholds_.at("xid_minutes"))
        continue;
      if (!told.emplace(xid->address, xid->number).second) continue;
      const std::string what =
          fmt::format("logged Xid {} ({}) {:.0f} min ago", xid->number, xid->meaning, std::max(minutes, 0.0));
      xid->fatal ? broken(xid->address, what) : doubtful(xid->address, what);
    }
  }

  void judge_errors(const std::string& address, std::int64_t uncorrected, bool pending, bool failed) {
    if (failed) broken(address, "has bad memory that it could not take out of use");
    if (static_cast<double>(uncorrected) > thresholds_.at("max_uncorrected_errors")) {
      broken(address, fmt::format("has had {} since its last reset", counted(uncorrected, "uncorrected ECC error")));
    }
    if (pending) {
      tally_.add({Status::warn, name_of(address) + " has bad memory that only a reset will take out of use.",
                  service_gpu(inputs_, address)});
    }
  }

  void judge_nvml(const GpuHealth& health) {
    if (health.lost && health.address.empty()) {
      tally_.add({narrowed_ ? Status::warn : Status::fail,
                  fmt::format("The driver has lost its GPU number {}.", health.index),
                  cordon(inputs_) + ", find the GPU with `nvidia-smi -L` on it, and reboot it.", "gpu-fault"});
      return;
    }
    const std::string& address = health.address;
    if (narrowed_ && !is_ours(address)) return;
    seen_.insert(address);
    if (health.lost) return broken(address, "has fallen off the bus");
    const auto& running = inputs_.probes.gpus;
    if (!running.empty() && !health.mig && !running.front().partition &&
        std::ranges::count(running, address, &GpuInfo::address) == 0) {
      doubtful(address, "was given to this job, but CUDA does not list it");
    }
    judge_errors(address, health.uncorrected_errors, health.remap_pending, health.remap_failed);
    if (!health.slowdowns.empty()) doubtful(address, "is slowed down by " + listed(health.slowdowns));
    if (!health.fabric_error.empty()) {
      // One GPU that runs has no need of it.
      tally_.add({running.size() == 1 ? Status::warn : Status::fail,
                  fmt::format("{} could not join the NVLink fabric: {}.", name_of(address), health.fabric_error),
                  kFabricStep, "fabric-manager"});
    } else if (health.fabric_pending) {
      tally_.add({Status::warn, name_of(address) + " has not joined the NVLink fabric yet.", kFabricStep});
    }
    const int most = std::ranges::max(inputs_.probes.health, {}, &GpuHealth::nvlinks_up).nvlinks_up;
    if (!health.mig && health.nvlinks_up >= 0 && health.nvlinks_up < most) {
      tally_.add({Status::warn,
                  fmt::format("{} has {} up, where a sibling has {}.", name_of(address),
                              counted(health.nvlinks_up, "NVLink"), most),
                  fmt::format("On the node run `nvidia-smi nvlink --status -i {}`", shell_word(address))});
    }
  }

  void judge_sysfs(const std::string& address) {
    const PciDevice* device = inputs_.node.find_pci(address);
    if (device == nullptr) return;
    const bool runs = std::ranges::count(inputs_.probes.gpus, address, &GpuInfo::address) > 0;
    if (device->unresponsive && !runs) return broken(address, "has fallen off the bus");
    if (device->uncorrected_errors >= 0) seen_.insert(address);
    judge_errors(address, device->uncorrected_errors, device->pages_awaiting_retirement > 0,
                 device->pages_not_retired > 0);
  }

  void judge_leftovers(const GpuInfo& gpu) {
    const auto held = static_cast<double>(gpu.others_bytes);
    if (gpu.mps || held <= thresholds_.at("max_leftover_gib") * (1 << 30)) return;
    tally_.add(
        {Status::warn,
         fmt::format("Other processes hold {} of the memory of {}.", size_text(held), gpu_name(inputs_, gpu.index)),
         fmt::format("Unless the GPU is meant to be shared, find them on the node: `{} {}`",
                     gpu.rocm ? "amd-smi process --gpu" : "nvidia-smi -q -d PIDS -i", shell_word(gpu.address))});
  }

  const Inputs& inputs_;
  const Thresholds& thresholds_;
  std::vector<std::string> gpus_;
  bool narrowed_ = false;       // a variable hides some of the GPUs that the job could open
  std::set<std::string> seen_;  // those whose counters were read
  FindingBuilder tally_;
};

}  // namespace

Finding judge_gpu_health(const Inputs& inputs, const Thresholds& thresholds) {
  return HealthJudge(inputs, thresholds).judge();
}

}  // namespace whichrank::checks
