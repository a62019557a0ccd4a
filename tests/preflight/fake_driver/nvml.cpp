#include <dlfcn.h>
#include <nvml.h>

#include <array>
#include <atomic>
#include <cstdint>

#include "tests/preflight/fake_driver/faults.h"

using fake::has_fault;

// The newer call for the fabric is built on the older.
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

namespace {

int index_of(nvmlDevice_t gpu) { return static_cast<int>(reinterpret_cast<std::intptr_t>(gpu)) - 1; }

template <typename To, typename From>
nvmlReturn_t give(To* to, From value) {
  *to = static_cast<To>(value);
  return NVML_SUCCESS;
}

constexpr unsigned long long kContextBytes = 500 << 20;
std::array<std::atomic<bool>, 8> has_contexts;  // known from the first question about its processes

unsigned own_processes() {
  void* cuda = ::dlopen("libcuda.so.1", RTLD_LAZY);
  return *static_cast<std::atomic<bool>*>(::dlsym(cuda, "fake_has_importer")) ? 2 : 1;
}

// The structures of NVML 13 are read and written as words, at the places where NVIDIA's header has them.
nvmlReturn_t give_word(int least_driver, void* structure, unsigned version, std::size_t word, unsigned value) {
  auto* words = static_cast<unsigned*>(structure);
  if (fake::number("FAKE_DRIVER", 580) < least_driver) return NVML_ERROR_FUNCTION_NOT_FOUND;
  if (version != 0 && words[0] != version) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
  return give(&words[word], value);
}

unsigned of_gpu_1(nvmlDevice_t gpu, const char* variable, int otherwise) {
  return index_of(gpu) == 1 ? fake::number(variable, otherwise) : otherwise;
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
  const int index = index_of(gpu);
  memory->used = has_fault("neighbour", index) ? 5ULL << 30U : 1ULL << 20U;
  if (has_contexts.at(index))
    memory->used += kContextBytes * (own_processes() + (has_fault("latecomer", index) ? 1 : 0));
  return give(&memory->free, has_fault("crowded", index) ? 1ULL << 30U : 70ULL << 30U);
}

// A newer driver hides those of other containers.
nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t gpu, unsigned* count, nvmlProcessInfo_t* processes) {
  has_contexts.at(index_of(gpu)) = true;
  *count = own_processes() + (has_fault("latecomer", index_of(gpu)) && !has_fault("hidden") ? 1 : 0);
  for (unsigned i = 0; i < *count; ++i) processes[i].usedGpuMemory = kContextBytes;
  return NVML_SUCCESS;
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
  return give(&field->value.uiVal, of_gpu_1(gpu, "FAKE_RECOVERY", NVML_GPU_RECOVERY_ACTION_NONE));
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

nvmlReturn_t nvmlDeviceGetGpuFabricInfoV(nvmlDevice_t gpu, nvmlGpuFabricInfoV_t* fabric) {
  constexpr unsigned kVersion3 = 3U << 24U | 40U;
  constexpr int kHealthyMask = 0x1AA;
  const unsigned mask = of_gpu_1(gpu, "FAKE_FABRIC_MASK", kHealthyMask);
  const nvmlReturn_t result = fabric->version == kVersion3
                                  ? give_word(580, fabric, kVersion3, 9, of_gpu_1(gpu, "FAKE_FABRIC_SUMMARY", 1))
                                  : give_word(550, fabric, nvmlGpuFabricInfo_v2, 8, mask);
  if (result != NVML_SUCCESS) return result;
  nvmlGpuFabricInfo_t oldest{};
  nvmlDeviceGetGpuFabricInfo(gpu, &oldest);
  fabric->state = oldest.state;
  fabric->status = oldest.status;
  return give(&fabric->healthMask, mask);
}

nvmlReturn_t nvmlDeviceGetSramEccErrorStatus(nvmlDevice_t gpu, nvmlEccSramErrorStatus_t* status) {
  if (status->version != nvmlEccSramErrorStatus_v1) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
  status->aggregateUncParity = status->aggregateUncBucketOther = 1;
  return give(&status->bThresholdExceeded, has_fault("sram", index_of(gpu)));
}

// Under other names, because only some headers declare them.
nvmlReturn_t repair_status(nvmlDevice_t gpu, void* status) asm("nvmlDeviceGetRepairStatus");
nvmlReturn_t repair_status(nvmlDevice_t gpu, void* status) {
  const bool of_channel = has_fault("channel-repair", index_of(gpu));
  const bool pending = of_channel || has_fault("tpc-repair", index_of(gpu));
  return give_word(580, status, 1U << 24U | 12U, of_channel ? 1 : 2, pending ? 1 : 0);
}

nvmlReturn_t unrepairable_memory(nvmlDevice_t gpu, void* status) asm("nvmlDeviceGetUnrepairableMemoryFlag_v1");
nvmlReturn_t unrepairable_memory(nvmlDevice_t gpu, void* status) {
  return give_word(580, status, 0, 0, has_fault("unrepairable", index_of(gpu)) ? 1 : 0);
}

nvmlReturn_t nvmlDeviceGetNvLinkState(nvmlDevice_t gpu, unsigned link, nvmlEnableState_t* state) {
  if (link >= (has_fault("36-links") ? 36 : 12) || has_fault("pcie-only")) return NVML_ERROR_NOT_SUPPORTED;
  return give(state, link == (has_fault("36-links") ? 35 : 5) && has_fault("nvlink-down", index_of(gpu))
                         ? NVML_FEATURE_DISABLED
                         : NVML_FEATURE_ENABLED);
}

nvmlReturn_t nvmlDeviceGetP2PStatus(nvmlDevice_t /*a*/, nvmlDevice_t /*b*/, nvmlGpuP2PCapsIndex_t /*kind*/,
                                    nvmlGpuP2PStatus_t* status) {
  return give(status, has_fault("pcie-only") ? NVML_P2P_STATUS_NOT_SUPPORTED : NVML_P2P_STATUS_OK);
}
