#include <nvml.h>

#include <cstdint>

#include "tests/preflight/fake_driver/faults.h"

using fake::has_fault;

namespace {

int index_of(nvmlDevice_t gpu) { return static_cast<int>(reinterpret_cast<std::intptr_t>(gpu)) - 1; }

template <typename To, typename From>
nvmlReturn_t give(To* to, From value) {
  *to = static_cast<To>(value);
  return NVML_SUCCESS;
}

}  // namespace

// nvmlDeviceGetMigMode and others are left out, as they are from old drivers.

nvmlReturn_t nvmlInit_v2() {
  fake::delay(std::chrono::milliseconds(90));
  return has_fault("no-nvml") ? NVML_ERROR_DRIVER_NOT_LOADED : NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned* count) { return give(count, fake::gpu_count()); }

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t* gpu) {
  *gpu = reinterpret_cast<nvmlDevice_t>(std::intptr_t{index} + 1);
  if (!has_fault("lost", static_cast<int>(index))) return NVML_SUCCESS;
  return has_fault("vague") ? NVML_ERROR_UNKNOWN : NVML_ERROR_GPU_IS_LOST;
}

nvmlReturn_t nvmlDeviceGetPciInfo_v3(nvmlDevice_t gpu, nvmlPciInfo_t* pci) {
  fake::write_address(pci->busId, sizeof pci->busId, index_of(gpu), "00000000");
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t gpu, nvmlMemory_v2_t* memory) {
  return give(&memory->used, has_fault("neighbour", index_of(gpu)) ? 5ULL << 30U : 1ULL << 20U);
}

nvmlReturn_t nvmlDeviceGetTotalEccErrors(nvmlDevice_t gpu, nvmlMemoryErrorType_t type, nvmlEccCounterType_t period,
                                         unsigned long long* count) {
  const bool harmless = type == NVML_MEMORY_ERROR_TYPE_CORRECTED || period == NVML_AGGREGATE_ECC;
  return give(count, harmless || has_fault("ecc-count", index_of(gpu)) ? 2 : 0);
}

nvmlReturn_t nvmlDeviceGetRemappedRows(nvmlDevice_t gpu, unsigned* corrected, unsigned* uncorrected, unsigned* pending,
                                       unsigned* failed) {
  *corrected = *uncorrected = 1;
  *pending = has_fault("remap-pending", index_of(gpu)) ? 1 : 0;
  return give(failed, has_fault("remap-failed", index_of(gpu)));
}

nvmlReturn_t nvmlDeviceGetFieldValues(nvmlDevice_t gpu, int /*count*/, nvmlFieldValue_t* field) {
  field->nvmlReturn = field->fieldId == NVML_FI_DEV_GET_GPU_RECOVERY_ACTION ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
  return give(&field->value.uiVal, has_fault("needs-reset", index_of(gpu)) ? NVML_GPU_RECOVERY_ACTION_GPU_RESET
                                                                           : NVML_GPU_RECOVERY_ACTION_NONE);
}

nvmlReturn_t nvmlDeviceGetCurrentClocksThrottleReasons(nvmlDevice_t gpu, unsigned long long* reasons) {
  return give(reasons, has_fault("hot", index_of(gpu))
                           ? nvmlClocksThrottleReasonHwSlowdown | nvmlClocksThrottleReasonHwThermalSlowdown
                           : nvmlClocksThrottleReasonGpuIdle | nvmlClocksThrottleReasonSwPowerCap);
}

nvmlReturn_t nvmlDeviceGetGpuFabricInfo(nvmlDevice_t gpu, nvmlGpuFabricInfo_t* fabric) {
  fabric->state =
      has_fault("fabric-pending", index_of(gpu)) ? NVML_GPU_FABRIC_STATE_IN_PROGRESS : NVML_GPU_FABRIC_STATE_COMPLETED;
  return give(&fabric->status, has_fault("fabric-error", index_of(gpu)) ? NVML_ERROR_TIMEOUT : NVML_SUCCESS);
}

nvmlReturn_t nvmlDeviceGetNvLinkState(nvmlDevice_t gpu, unsigned link, nvmlEnableState_t* state) {
  if (link >= 12 || has_fault("pcie-only")) return NVML_ERROR_NOT_SUPPORTED;
  return give(state,
              link == 5 && has_fault("nvlink-down", index_of(gpu)) ? NVML_FEATURE_DISABLED : NVML_FEATURE_ENABLED);
}

nvmlReturn_t nvmlDeviceGetP2PStatus(nvmlDevice_t /*a*/, nvmlDevice_t /*b*/, nvmlGpuP2PCapsIndex_t /*kind*/,
                                    nvmlGpuP2PStatus_t* status) {
  return give(status, has_fault("pcie-only") ? NVML_P2P_STATUS_NOT_SUPPORTED : NVML_P2P_STATUS_OK);
}
