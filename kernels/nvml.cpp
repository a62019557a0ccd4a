#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <nvml.h>

#include <algorithm>

#include "kernels/nvidia.h"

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

  std::map<std::string, std::int64_t> used_bytes() override {
    std::map<std::string, std::int64_t> used;
    for (const Gpu& gpu : gpus_) {
      nvmlMemory_v2_t memory{.version = nvmlMemory_v2};
      if (!gpu.lost && WHICHRANK_NVML(nvmlDeviceGetMemoryInfo_v2, gpu.handle, &memory) == NVML_SUCCESS) {
        used[gpu.address] = static_cast<std::int64_t>(memory.used);
      }
    }
    return used;
  }

  std::vector<GpuHealth> health() override {
    std::vector<GpuHealth> all;
    for (const Gpu& gpu : gpus_) {
      GpuHealth& health = all.emplace_back(GpuHealth{.index = gpu.index, .address = gpu.address, .lost = gpu.lost});
      if (!health.lost) read_memory(gpu.handle, health);
      if (health.lost) continue;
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

  void read_recovery_action(nvmlDevice_t gpu, GpuHealth& health) const {
    constexpr unsigned kRecoveryActionField = 230;  // NVML_FI_DEV_GET_GPU_RECOVERY_ACTION, which older headers lack
    nvmlFieldValue_t field{.fieldId = kRecoveryActionField};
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

  void read_fabric(nvmlDevice_t gpu, GpuHealth& health) const {
    nvmlGpuFabricInfo_t fabric{};
    if (WHICHRANK_NVML(nvmlDeviceGetGpuFabricInfo, gpu, &fabric) != NVML_SUCCESS) return;
    health.fabric_pending = fabric.state == NVML_GPU_FABRIC_STATE_IN_PROGRESS;
    health.fabric_not_started = fabric.state == NVML_GPU_FABRIC_STATE_NOT_STARTED;
    if (fabric.state != NVML_GPU_FABRIC_STATE_COMPLETED) return;
    health.multi_node_fabric = std::ranges::any_of(fabric.clusterUuid, [](auto byte) { return byte != 0; });
    if (fabric.status != NVML_SUCCESS && fabric.status != NVML_ERROR_NOT_SUPPORTED) {
      health.fabric_error = text_of(fabric.status);
    }
  }

  void read_nvlinks(nvmlDevice_t gpu, GpuHealth& health) const {
    for (unsigned link = 0; link < NVML_NVLINK_MAX_LINKS; ++link) {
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
