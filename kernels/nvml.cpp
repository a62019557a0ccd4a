#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <nvml.h>

#include <algorithm>
#include <optional>

#include "kernels/nvidia.h"
#include "kernels/nvml_newer.h"

// The calls that replace these are missing from the drivers that many clusters run.
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

// Each call is looked up by itself, because every driver lacks some.
#define WHICHRANK_NVML(name, ...) \
  call<decltype(&name)>(#name __VA_OPT__(, ) __VA_ARGS__)  // NOLINT(bugprone-macro-parentheses)

namespace whichrank::kernels {
namespace {

// A GPU that has fallen off the bus often gives NVML_ERROR_UNKNOWN.
bool means_lost(nvmlReturn_t result) {
  return result == NVML_ERROR_GPU_IS_LOST || result == NVML_ERROR_UNKNOWN || result == NVML_ERROR_RESET_REQUIRED ||
         result == NVML_ERROR_IRQ_ISSUE || result == NVML_ERROR_INSUFFICIENT_POWER;
}

// By NVML's code. Empty for a right configuration, and where the GPU does not say.
std::string configuration_error(unsigned code) {
  constexpr auto kErrors = std::to_array<const char*>({"", "", "a wrong system GUID", "a wrong chassis serial number",
                                                       kNoNvlinkPartition, "too few NVLinks", "incompatible firmware",
                                                       "an invalid location", "an invalid state"});
  return code < kErrors.size() ? kErrors.at(code) : "error " + std::to_string(code);
}

class Nvml : public Monitor {
 public:
  Nvml() : library_(open_nvidia_library("libnvidia-ml.so.1")) {
    unsigned count = 0;
    nvmlReturn_t result = WHICHRANK_NVML(nvmlInit_v2);
    if (result == NVML_SUCCESS) result = WHICHRANK_NVML(nvmlDeviceGetCount_v2, &count);
    if (result != NVML_SUCCESS) throw Failure(Outcome::refused, "NVML says: " + text_of(result));
    for (unsigned index = 0; index < count; ++index) {
      Gpu gpu{.index = static_cast<int>(index)};
      nvmlPciInfo_t pci{};
      result = WHICHRANK_NVML(nvmlDeviceGetHandleByIndex_v2, index, &gpu.handle);
      if (result == NVML_SUCCESS) result = WHICHRANK_NVML(nvmlDeviceGetPciInfo_v3, gpu.handle, &pci);
      gpu.address = sysfs_address(pci.busId);
      gpu.lost = means_lost(result);
      // Any other error is a GPU that this container was not given.
      if (result == NVML_SUCCESS || gpu.lost) gpus_.push_back(gpu);
    }
  }

  std::map<std::string, MemoryUse> memory_use() override {
    std::map<std::string, MemoryUse> use;
    for (const Gpu& gpu : gpus_) {
      nvmlMemory_v2_t memory{.version = nvmlMemory_v2};
      if (!gpu.lost && WHICHRANK_NVML(nvmlDeviceGetMemoryInfo_v2, gpu.handle, &memory) == NVML_SUCCESS) {
        use[gpu.address] = {static_cast<std::int64_t>(memory.used), static_cast<std::int64_t>(memory.free)};
      }
    }
    return use;
  }

  std::vector<std::int64_t> bytes_of_processes(const std::string& address) override {
    const auto gpu = std::ranges::find(gpus_, address, &Gpu::address);
    std::array<nvmlProcessInfo_t, 256> processes{};
    unsigned count = processes.size();
    if (gpu == gpus_.end() ||
        WHICHRANK_NVML(nvmlDeviceGetComputeRunningProcesses_v3, gpu->handle, &count, processes.data()) != NVML_SUCCESS)
      return {};
    std::vector<std::int64_t> bytes;
    for (unsigned i = 0; i < count; ++i) {
      const auto used = static_cast<std::int64_t>(processes.at(i).usedGpuMemory);
      if (used <= 0) return {};  // NVML_VALUE_NOT_AVAILABLE is -1
      bytes.push_back(used);
    }
    return bytes;
  }

  std::vector<GpuHealth> health() override {
    std::vector<GpuHealth> all;
    for (const Gpu& gpu : gpus_) {
      GpuHealth& health = all.emplace_back(GpuHealth{.index = gpu.index, .address = gpu.address, .lost = gpu.lost});
      if (!health.lost) read_memory(gpu.handle, health);
      if (health.lost) continue;
      read_repairs(gpu.handle, health);
      read_recovery_action(gpu.handle, health);
      read_slowdowns(gpu.handle, health);
      read_fabric(gpu.handle, health);
      if (gpus_.size() > 1) read_nvlinks(gpu.handle, health);
    }
    return all;
  }

 private:
  struct Gpu {
    int index = 0;
    nvmlDevice_t handle{};
    std::string address;
    bool lost = false;
  };

  template <typename Function, typename... Arguments>
  nvmlReturn_t call(const char* name, Arguments... arguments) const {
    const auto function = reinterpret_cast<Function>(::dlsym(library_, name));
    return function != nullptr ? function(arguments...) : NVML_ERROR_FUNCTION_NOT_FOUND;
  }

  // For the calls that fill a structure of nvml_newer.h.
  bool read(const char* name, nvmlDevice_t gpu, void* structure) const {
    return call<nvmlReturn_t (*)(nvmlDevice_t, void*)>(name, gpu, structure) == NVML_SUCCESS;
  }

  std::string text_of(nvmlReturn_t result) const {
    const auto describe = reinterpret_cast<decltype(&nvmlErrorString)>(::dlsym(library_, "nvmlErrorString"));
    return describe != nullptr ? describe(result) : "error " + std::to_string(result);
  }

  void read_memory(nvmlDevice_t gpu, GpuHealth& health) const {
    unsigned long long errors = 0;
    const nvmlReturn_t result = WHICHRANK_NVML(nvmlDeviceGetTotalEccErrors, gpu, NVML_MEMORY_ERROR_TYPE_UNCORRECTED,
                                               NVML_VOLATILE_ECC, &errors);
    health.lost = result == NVML_ERROR_GPU_IS_LOST;
    if (result == NVML_ERROR_RESET_REQUIRED) health.recovery = RecoveryAction::reset;
    if (result == NVML_SUCCESS) health.uncorrected_errors = static_cast<std::int64_t>(errors);

    unsigned mode = 0;
    unsigned ignored = 0;
    health.mig =
        WHICHRANK_NVML(nvmlDeviceGetMigMode, gpu, &mode, &ignored) == NVML_SUCCESS && mode == NVML_DEVICE_MIG_ENABLE;

    unsigned pending = 0;
    unsigned failed = 0;
    nvmlEnableState_t retiring = NVML_FEATURE_DISABLED;
    if (WHICHRANK_NVML(nvmlDeviceGetRemappedRows, gpu, &ignored, &ignored, &pending, &failed) == NVML_SUCCESS) {
      health.remap_pending = pending != 0;
      health.remap_failed = failed != 0;
    } else if (WHICHRANK_NVML(nvmlDeviceGetRetiredPagesPendingStatus, gpu, &retiring) == NVML_SUCCESS) {
      health.remap_pending = retiring == NVML_FEATURE_ENABLED;  // before Ampere, whole pages are retired
    }
  }

  void read_repairs(nvmlDevice_t gpu, GpuHealth& health) const {
    if (nvml13::RepairStatus repair; read("nvmlDeviceGetRepairStatus", gpu, &repair))
      health.repair_pending = repair.channel_pending != 0 || repair.tpc_pending != 0;
    if (nvml13::UnrepairableMemory memory; read("nvmlDeviceGetUnrepairableMemoryFlag_v1", gpu, &memory))
      health.unrepairable_memory = memory.present != 0;
    if (nvml13::SramErrors errors; read("nvmlDeviceGetSramEccErrorStatus", gpu, &errors))
      health.sram_threshold_exceeded = errors.threshold_exceeded != 0;
  }

  void read_recovery_action(nvmlDevice_t gpu, GpuHealth& health) const {
    nvmlFieldValue_t field{.fieldId = nvml13::kRecoveryActionField};
    if (health.recovery != RecoveryAction::not_known) return;
    if (WHICHRANK_NVML(nvmlDeviceGetFieldValues, gpu, 1, &field) != NVML_SUCCESS) return;
    if (field.nvmlReturn == NVML_SUCCESS) health.recovery = static_cast<RecoveryAction>(field.value.uiVal);
  }

  void read_slowdowns(nvmlDevice_t gpu, GpuHealth& health) const {
    unsigned long long reasons = 0;
    if (WHICHRANK_NVML(nvmlDeviceGetCurrentClocksThrottleReasons, gpu, &reasons) != NVML_SUCCESS) return;
    if ((reasons & nvmlClocksThrottleReasonHwThermalSlowdown) != 0) health.slowdowns.emplace_back("heat");
    if ((reasons & nvmlClocksThrottleReasonHwPowerBrakeSlowdown) != 0) health.slowdowns.emplace_back("the power brake");
    if ((reasons & nvmlClocksThrottleReasonHwSlowdown) != 0 && health.slowdowns.empty())
      health.slowdowns.emplace_back("its hardware");
  }

  // In the newest version that the driver has. Drivers before 580 give no summary, and those before 550 no health.
  std::optional<nvml13::FabricInfoV3> fabric_info(nvmlDevice_t gpu) const {
    if (nvml13::FabricInfoV3 info; read("nvmlDeviceGetGpuFabricInfoV", gpu, &info)) return info;
    if (nvml13::FabricInfoV2 info; read("nvmlDeviceGetGpuFabricInfoV", gpu, &info)) return {{.common = info}};
    nvmlGpuFabricInfo_t oldest{};
    if (WHICHRANK_NVML(nvmlDeviceGetGpuFabricInfo, gpu, &oldest) != NVML_SUCCESS) return std::nullopt;
    nvml13::FabricInfoV2 info{.status = oldest.status, .state = oldest.state};
    std::ranges::copy(oldest.clusterUuid, info.cluster_uuid);
    return {{.common = info}};
  }

  void read_fabric(nvmlDevice_t gpu, GpuHealth& health) const {
    const std::optional<nvml13::FabricInfoV3> info = fabric_info(gpu);
    if (!info) return;
    const nvml13::FabricInfoV2& fabric = info->common;
    health.fabric_pending = fabric.state == NVML_GPU_FABRIC_STATE_IN_PROGRESS;
    health.fabric_not_started = fabric.state == NVML_GPU_FABRIC_STATE_NOT_STARTED;
    if (fabric.state != NVML_GPU_FABRIC_STATE_COMPLETED) return;
    health.multi_node_fabric = std::ranges::any_of(fabric.cluster_uuid, [](auto byte) { return byte != 0; });
    if (fabric.status != NVML_SUCCESS && fabric.status != NVML_ERROR_NOT_SUPPORTED) {
      health.fabric_error = text_of(fabric.status);
    }
    health.fabric_summary = static_cast<FabricSummary>(info->health_summary);
    health.fabric_degraded = is_set(fabric.health_mask, nvml13::kDegradedBandwidth);
    health.fabric_route_unhealthy = is_set(fabric.health_mask, nvml13::kRouteUnhealthy);
    health.fabric_recovering =
        is_set(fabric.health_mask, nvml13::kRouteRecovery) || is_set(fabric.health_mask, nvml13::kTimeoutRecovery);
    health.fabric_misconfiguration = configuration_error(nvml13::configuration_code(fabric.health_mask));
  }

  void read_nvlinks(nvmlDevice_t gpu, GpuHealth& health) const {
    for (unsigned link = 0; link < nvml13::kMostNvlinks; ++link) {
      nvmlEnableState_t state = NVML_FEATURE_DISABLED;
      if (WHICHRANK_NVML(nvmlDeviceGetNvLinkState, gpu, link, &state) != NVML_SUCCESS) continue;
      health.nvlinks_up = std::max(health.nvlinks_up, 0) + (state == NVML_FEATURE_ENABLED ? 1 : 0);
    }
    health.nvlink_known = true;
    for (const Gpu& other : gpus_) {
      nvmlGpuP2PStatus_t status = NVML_P2P_STATUS_UNKNOWN;
      if (other.lost || other.address == health.address) continue;
      health.nvlink_known &= WHICHRANK_NVML(nvmlDeviceGetP2PStatus, gpu, other.handle, NVML_P2P_CAPS_INDEX_NVLINK,
                                            &status) == NVML_SUCCESS &&
                             status != NVML_P2P_STATUS_UNKNOWN;
      if (status == NVML_P2P_STATUS_OK) health.nvlink_peers.push_back(other.address);
    }
  }

  void* library_;
  std::vector<Gpu> gpus_;
};

}  // namespace

std::unique_ptr<Monitor> open_nvml() { return std::make_unique<Nvml>(); }

}  // namespace whichrank::kernels
