#include <algorithm>
#include <set>

#include "lib/checks/gpus.h"
#include "lib/checks/traffic.h"
#include "lib/checks/xid.h"

namespace whichrank::checks {
namespace {

constexpr double kGiB = 1 << 30;
constexpr const char* kFabricStep =
    "On the node run `systemctl status nvidia-fabricmanager`; its version must equal the driver's.";

bool needs_reboot(RecoveryAction action) {
  return action == RecoveryAction::reboot || action == RecoveryAction::system_reboot;
}

class HealthJudge {
 public:
  HealthJudge(const Inputs& inputs, const Thresholds& thresholds)
      : inputs_(inputs),
        thresholds_(thresholds),
        gpus_(job_gpus(inputs)),
        narrowed_(hides_gpus(inputs.pod)),
        sees_others_(sees_others_gpus(inputs)) {
    // A GPU that is lost is in no runtime's list.
    for (const std::string& address : inputs.pod.gpus) {
      if (!narrowed_ && !is_ours(address)) gpus_.push_back(address);
    }
  }

  Finding judge() {
    judge_start();
    judge_count();
    judge_kernel_log();
    if (gpus_.empty() && inputs_.probes.health.empty() && builder_.empty()) return skipped("This job has no GPU.");
    for (const GpuHealth& health : inputs_.probes.health) judge_nvml(health);
    for (const std::string& address : gpus_) judge_sysfs(address);
    for (const PciDevice& device : inputs_.node.pci) {
      if (device.is_nvswitch() && device.unresponsive) broken_switch(device.address, "has fallen off the bus");
    }
    for (const GpuInfo& gpu : inputs_.probes.gpus) judge_leftovers(gpu);
    judge_imex();
    if (!inputs_.probes.health.empty()) builder_.details["gpus"] = inputs_.probes.health;
    builder_.details["steps"] = steps_json(inputs_, {Task::health});
    if (builder_.empty() && seen_.size() < gpus_.size()) return unseen();
    return builder_.finish(fmt::format("{} no memory error, slowdown or fabric fault{}.",
                                       seen_.size() == 1 ? "1 GPU reports" : counted(seen_.size(), "GPU") + " report",
                                       inputs_.node.kernel_log_read ? "" : "; the kernel log could not be read"));
  }

 private:
  bool is_ours(const std::string& address) const { return std::ranges::count(gpus_, address) > 0; }
  bool runs(const std::string& address) const {
    return std::ranges::count(inputs_.probes.gpus, address, &GpuInfo::address) > 0;
  }

  std::string name_of(const std::string& address) const {
    const auto gpu = std::ranges::find(inputs_.probes.gpus, address, &GpuInfo::address);
    return gpu != inputs_.probes.gpus.end() ? gpu_name(inputs_, gpu->index) : "GPU " + address;
  }

  bool may_be_anothers(const std::string& address) const { return sees_others_ && !runs(address); }

  // The number of GPUs that the job will use.
  std::size_t job_size() const {
    if (!sees_others_) return gpus_.size();
    return std::max<std::size_t>(inputs_.probes.gpus.size(), parse_int(setting(inputs_.pod, kGpusSetting)).value_or(0));
  }

  // A fault blocks only the job whose GPU it is.
  void add_for_gpu(const std::string& address, Problem problem) {
    if (problem.status == Status::fail && may_be_anothers(address)) {
      problem = {
          .status = Status::warn, .summary = problem.summary + " It may be another pod's GPU.", .next = problem.next};
    }
    builder_.add(std::move(problem));
  }

  void broken(const std::string& address, const std::string& what) {
    broken(address, what, service_gpu(inputs_, address));
  }

  void broken(const std::string& address, const std::string& what, const std::string& next) {
    add_for_gpu(address, {.status = Status::fail,
                          .summary = fmt::format("{} {}.", name_of(address), what),
                          .next = next,
                          .cause = "gpu-fault"});
  }

  void doubtful(const std::string& address, const std::string& what) {
    builder_.add({.status = Status::warn,
                  .summary = fmt::format("{} {}.", name_of(address), what),
                  .next = fmt::format("On the node run `{}`", inspect_gpu(inputs_, address))});
  }

  // A job with one GPU, or with peer access off, sends nothing through a switch.
  void broken_switch(const std::string& address, const std::string& what, bool concerns_job = true) {
    if (gpus_.empty()) return;
    const bool fails = concerns_job && job_size() > 1 && peer_access_enabled(inputs_.pod.settings);
    builder_.add({.status = fails ? Status::fail : Status::warn,
                  .summary = fmt::format("NVSwitch {} {}.", address, what),
                  .next = cordon(inputs_) + ", read `sudo dmesg | grep SXid` on it, and reboot it.",
                  .cause = "fabric-manager"});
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

  void judge_start() {
    const ProbeStep* start = inputs_.probes.find(Task::start);
    if (start == nullptr) return;
    if (start->outcome == Outcome::fabric_not_ready) {
      builder_.add({.status = Status::fail,
                    .summary = fmt::format("The NVLink fabric is not ready: {}.", start->detail),
                    .next = kFabricStep,
                    .cause = "fabric-manager"});
    }
    // The job has the same devices and the same libcuda, so it would get the same answer.
    const bool failed = start->outcome == Outcome::driver_error || start->outcome == Outcome::hardware_error ||
                        (start->outcome == Outcome::no_device && !narrowed_);
    const bool has_gpus = !gpus_.empty() || !inputs_.probes.health.empty();
    if (!failed || !has_gpus) return;
    builder_.add({.status = Status::fail,
                  .summary = fmt::format("This job was given GPUs, but CUDA cannot start: {}.", start->detail),
                  .next = cordon(inputs_) +
                          ", then on it run `nvidia-smi`, `ls -l /dev/nvidia-uvm` and `sudo dmesg | grep NVRM`",
                  .cause = "gpu-fault"});
  }

  void judge_count() {
    const auto expected = static_cast<std::size_t>(thresholds_.at("expected_gpus"));
    const auto on_bus = static_cast<std::size_t>(std::ranges::count_if(inputs_.node.pci, &PciDevice::is_gpu));
    if (on_bus < expected && inputs_.node.pci_read && (on_bus > 0 || !gpus_.empty())) {
      builder_.add({.status = Status::fail,
                    .summary = fmt::format("This node has {} on its PCI bus, but should have {}.",
                                           counted(on_bus, "GPU"), expected),
                    .next = cordon(inputs_) + ", and compare `lspci -d ::0302` on it with a healthy node.",
                    .cause = "gpu-fault"});
    }
  }

  // Newest first, so that a GPU's last recovery action is the one that counts.
  void judge_kernel_log() {
    const NodeFacts& node = inputs_.node;
    if (node.uptime < 0) return;
    std::set<std::tuple<std::string, int, bool>> told;
    for (auto line = node.kernel_log.rbegin(); line != node.kernel_log.rend(); ++line) {
      const std::optional<Xid> xid = hardware_xid(line->text);
      if (!xid) continue;
      const bool is_recovery_action = xid->recovery != RecoveryAction::not_known;
      if (!told.emplace(xid->address, xid->number, xid->fatal || is_recovery_action).second) continue;
      judge_xid(*xid, std::max((node.uptime - line->seconds_since_boot) / 60, 0.0));
    }
  }

  void judge_xid(const Xid& xid, double minutes) {
    const bool is_recent = minutes <= thresholds_.at("xid_minutes");
    const std::string event =
        xid.number == 0 ? "a fault" : fmt::format("{} {}", xid.nvswitch ? "SXid" : "Xid", xid.number);
    const std::string what = fmt::format("logged {} ({}) {:.0f} min ago", event, xid.meaning, minutes);
    if (xid.nvswitch) {
      // An SXid may concern the link of one GPU alone.
      if (is_recent) broken_switch(xid.address, what, job_size() >= node_gpu_devices(inputs_.node).size());
      return;
    }
    // Where every GPU counts as the job's, so does one that has since left the bus.
    const bool has_left =
        inputs_.pod.captured && inputs_.node.pci_read && inputs_.node.find_pci(xid.address) == nullptr;
    if (!is_ours(xid.address) && !has_left) return;
    if (xid.recovery != RecoveryAction::not_known) return judge_logged_recovery(xid, is_recent, what);
    if (!is_recent || (xid.number == 0 && runs(xid.address))) return;
    if (xid.fatal) {
      broken(xid.address, what);
    } else {
      doubtful(xid.address, what);
    }
  }

  RecoveryAction recovery_by_nvml(const std::string& address) const {
    const auto health = std::ranges::find(inputs_.probes.health, address, &GpuHealth::address);
    return health != inputs_.probes.health.end() ? health->recovery : RecoveryAction::not_known;
  }

  // The log does not say when a GPU has been reset. NVML does, and only a new boot ends the need for a reboot.
  void judge_logged_recovery(const Xid& xid, bool is_recent, const std::string& what) {
    if (recovery_by_nvml(xid.address) != RecoveryAction::not_known) return;
    if (is_recent || needs_reboot(xid.recovery)) {
      judge_recovery(xid.address, xid.recovery, what);
    } else if (is_gpu_fault(xid.recovery)) {
      doubtful(xid.address, what + ", and may not have been reset since");
    }
  }

  void judge_recovery(const std::string& address, RecoveryAction action, const std::string& what) {
    if (action == RecoveryAction::none || action == RecoveryAction::not_known) return;
    if (action == RecoveryAction::recover_imex_domain) {
      return builder_.add(
          {.status = Status::warn,
           .summary = name_of(address) + " reports that its IMEX domain must be recovered. The GPU is not at fault.",
           .next = "Run `nvidia-imex-ctl -N`, and restart nvidia-imex on the domain's nodes or recreate the "
                   "ComputeDomain."});
    }
    if (!is_gpu_fault(action)) return doubtful(address, what);
    if (action == RecoveryAction::drain_peer_traffic && has_one_rank(inputs_)) return doubtful(address, what);
    if (needs_reboot(action)) return broken(address, what, cordon(inputs_) + " and reboot it.");
    if (action != RecoveryAction::bus_reset) return broken(address, what);
    broken(address, what,
           fmt::format("{}, then on it run `nvidia-smi -r bus -i {}`, or reboot it.", cordon(inputs_),
                       shell_word(address)));
  }

  // The first two are NVIDIA's conditions for replacing a GPU, and no reset clears them.
  void judge_repairs(const GpuHealth& health) {
    const std::string& address = health.address;
    const std::string replace = fmt::format("{}, and have the GPU replaced; `{}` gives the evidence.", cordon(inputs_),
                                            inspect_gpu(inputs_, address));
    if (health.unrepairable_memory) broken(address, "has bad memory that cannot be repaired", replace);
    if (health.sram_threshold_exceeded) broken(address, "has had more SRAM errors than NVIDIA allows", replace);
    if (health.repair_pending) {
      builder_.add({.status = Status::warn,
                    .summary = name_of(address) + " has a faulty unit that only a reset will replace with a spare.",
                    .next = service_gpu(inputs_, address)});
    }
  }

  void judge_errors(const std::string& address, std::int64_t uncorrected, bool pending, bool failed) {
    if (failed) broken(address, "has bad memory that it could not take out of use");
    if (static_cast<double>(uncorrected) > thresholds_.at("max_uncorrected_errors")) {
      broken(address, fmt::format("has had {} since its last reset", counted(uncorrected, "uncorrected ECC error")));
    }
    if (pending) {
      builder_.add({.status = Status::warn,
                    .summary = name_of(address) + " has bad memory that only a reset will take out of use.",
                    .next = service_gpu(inputs_, address)});
    }
  }

  // Without its address, a lost GPU is known to be another job's only if all of this job's run.
  void judge_nameless_loss(const GpuHealth& health) {
    const std::vector<std::string>& given = inputs_.pod.gpus;
    const bool all_run = !given.empty() && std::ranges::all_of(given, [&](const auto& gpu) { return runs(gpu); });
    builder_.add({.status = narrowed_ || all_run || sees_others_ ? Status::warn : Status::fail,
                  .summary = fmt::format("The driver has lost its GPU number {}.", health.index),
                  .next = cordon(inputs_) + ", find the GPU with `nvidia-smi -L` on it, and reboot it.",
                  .cause = "gpu-fault"});
  }

  void judge_nvml(const GpuHealth& health) {
    const std::string& address = health.address;
    if (health.lost && address.empty()) return judge_nameless_loss(health);
    if (narrowed_ && !is_ours(address)) return;
    seen_.insert(address);
    if (health.lost) return broken(address, "has fallen off the bus");
    const auto& running = inputs_.probes.gpus;
    if (!running.empty() && !health.mig && !running.front().partition && !runs(address) && !sees_others_) {
      doubtful(address, "was given to this job, but CUDA does not list it");
    }
    judge_recovery(address, health.recovery, "reports that " + describe(health.recovery));
    judge_errors(address, health.uncorrected_errors, health.remap_pending, health.remap_failed);
    judge_repairs(health);
    if (!health.slowdowns.empty()) doubtful(address, "is slowed down by " + listed(health.slowdowns));
    judge_fabric(health);
    judge_fabric_health(health);
    const int most = std::ranges::max(inputs_.probes.health, {}, &GpuHealth::nvlinks_up).nvlinks_up;
    if (!health.mig && health.nvlinks_up >= 0 && health.nvlinks_up < most) {
      builder_.add({.status = Status::warn,
                    .summary = fmt::format("{} has {} up, where a sibling has {}.", name_of(address),
                                           counted(health.nvlinks_up, "NVLink"), most),
                    .next = fmt::format("On the node run `nvidia-smi nvlink --status -i {}`", shell_word(address))});
    }
  }

  // One GPU that runs has no need of the fabric, and nor has a job that turns peer access off.
  bool needs_fabric() const {
    const bool has_one_gpu = sees_others_ ? job_size() == 1 : inputs_.probes.gpus.size() == 1;
    return !has_one_gpu && peer_access_enabled(inputs_.pod.settings);
  }

  void judge_fabric(const GpuHealth& health) {
    const std::string name = name_of(health.address);
    if (!health.fabric_error.empty()) {
      add_for_gpu(health.address,
                  {.status = needs_fabric() ? Status::fail : Status::warn,
                   .summary = fmt::format("{} could not join the NVLink fabric: {}.", name, health.fabric_error),
                   .next = kFabricStep,
                   .cause = "fabric-manager"});
    } else if (health.fabric_pending) {
      builder_.add(
          {.status = Status::warn, .summary = name + " has not joined the NVLink fabric yet.", .next = kFabricStep});
    } else if (health.fabric_not_started && needs_fabric()) {
      builder_.add(
          {.status = Status::warn, .summary = name + " has not begun to join the NVLink fabric.", .next = kFabricStep});
    }
  }

  // A dead route or a wrong configuration breaks traffic. Less bandwidth only slows it, a recovery ends by itself, and
  // a GPU with no partition may be meant to do without NVLink.
  void judge_fabric_health(const GpuHealth& health) {
    const std::string& configuration = health.fabric_misconfiguration;
    std::vector<std::string> signs;
    if (health.fabric_route_unhealthy) signs.emplace_back("an unhealthy route");
    if (!configuration.empty()) signs.push_back("a wrong configuration (" + configuration + ")");
    if (health.fabric_degraded) signs.emplace_back("degraded bandwidth");
    if (health.fabric_recovering) signs.emplace_back("a recovery in progress");
    const bool is_unhealthy = health.fabric_summary == FabricSummary::unhealthy;
    const bool is_limited = health.fabric_summary == FabricSummary::limited_capacity;
    const bool breaks = health.fabric_route_unhealthy ||
                        (!configuration.empty() && configuration != kNoNvlinkPartition) ||
                        (is_unhealthy && !health.fabric_recovering && configuration.empty());
    if (signs.empty() && is_unhealthy) signs.emplace_back("that it is unhealthy");
    if (signs.empty() && is_limited) signs.emplace_back("limited capacity");
    if (signs.empty()) return;
    // Where the driver's own summary is milder than its flags, or the job does not use the fabric, there is doubt.
    const bool fails = breaks && (is_unhealthy || health.fabric_summary == FabricSummary::not_known) && needs_fabric();
    add_for_gpu(
        health.address,
        {.status = fails ? Status::fail : Status::warn,
         .summary = fmt::format("The NVLink fabric of {} reports {}.", name_of(health.address), listed(signs, 4)),
         .next = fmt::format("On the node read Fabric in `{}`, and show it to whoever runs the NVLink switches.",
                             inspect_gpu(inputs_, health.address)),
         .cause = fails ? "fabric-manager" : ""});
  }

  bool is_in_multi_node_domain() const {
    constexpr int kGb200 = 0x2941;
    if (inputs_.pod.captured) return std::ranges::count(job_gpu_devices(inputs_), kGb200, &PciDevice::device) > 0;
    return std::ranges::any_of(inputs_.probes.health, &GpuHealth::multi_node_fabric) &&
           std::ranges::any_of(inputs_.probes.gpus, &GpuInfo::fabric_handles);
  }

  // NCCL tries multi-node NVLink in a job of several nodes, or when told to. If two of its ranks are in one NVLink
  // domain, it then fails without a channel. Unless the pod itself asks for it, the image may well turn it off.
  void judge_imex() {
    const PodFacts& pod = inputs_.pod;
    const std::string wanted = setting(pod, "NCCL_MNNVL_ENABLE");
    if (pod.imex_channel || !is_in_multi_node_domain() || wanted == "0" || setting(pod, "NCCL_CUMEM_ENABLE") == "0")
      return;
    const bool tries = wanted == "1" || (spans_nodes(inputs_) == Answer::yes && peer_access_enabled(pod.settings));
    if (!tries) return;
    builder_.add({.status = wanted == "1" && job_size() > 1 ? Status::fail : Status::warn,
                  .summary = "NCCL will use multi-node NVLink, but this pod has no IMEX channel." +
                             unless_image_sets("NCCL_MNNVL_ENABLE=0"),
                  .next =
                      "Add a ComputeDomain's resource claim to the pod, so that `ls /dev/nvidia-caps-imex-channels` "
                      "shows a channel. NCCL_MNNVL_ENABLE=0 uses the network instead.",
                  .cause = "imex",
                  .fault = Fault::job});
  }

  void judge_sysfs(const std::string& address) {
    const PciDevice* device = inputs_.node.find_pci(address);
    if (device == nullptr) return;
    if (device->unresponsive && !runs(address)) return broken(address, "has fallen off the bus");
    if (device->uncorrected_errors >= 0) seen_.insert(address);
    judge_errors(address, device->uncorrected_errors, device->pages_awaiting_retirement > 0,
                 device->pages_not_retired > 0);
  }

  void judge_leftovers(const GpuInfo& gpu) {
    const auto held = static_cast<double>(gpu.others_bytes);
    if (gpu.mps || gpu.holds_page_cache || held <= thresholds_.at("max_leftover_gib") * kGiB) return;
    builder_.add({.status = Status::warn,
                  .summary = fmt::format("Other processes hold {} of the memory of {}.", size_text(held),
                                         gpu_name(inputs_, gpu.index)),
                  .next = fmt::format("Unless the GPU is meant to be shared, find them on the node: `{} {}`",
                                      gpu.rocm ? "amd-smi process --gpu" : "nvidia-smi -q -d PIDS -i",
                                      shell_word(gpu.address))});
  }

  const Inputs& inputs_;
  const Thresholds& thresholds_;
  std::vector<std::string> gpus_;
  bool narrowed_;  // a variable hides some of the GPUs that the job could open
  bool sees_others_;
  std::set<std::string> seen_;  // those whose counters were read
  FindingBuilder builder_;
};

}  // namespace

Finding judge_gpu_health(const Inputs& inputs, const Thresholds& thresholds) {
  return HealthJudge(inputs, thresholds).judge();
}

}  // namespace whichrank::checks
