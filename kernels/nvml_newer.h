#pragma once

#include <nvml.h>

// The parts of NVML 13 that we use. They are declared here so that a build with CUDA 12's header reads them too.

namespace whichrank::kernels::nvml13 {

inline constexpr unsigned kMostNvlinks = 36;
inline constexpr unsigned kRecoveryActionField = 230;

// A structure's first member says which version of it the caller has.
template <typename Structure>
constexpr unsigned version_of(unsigned number) {
  return sizeof(Structure) | number << 24U;
}

struct FabricInfoV2 {
  unsigned version = version_of<FabricInfoV2>(2);
  unsigned char cluster_uuid[16]{};
  nvmlReturn_t status{};
  unsigned clique_id = 0;
  unsigned char state = 0;
  unsigned health_mask = 0;
};

struct FabricInfoV3 {
  FabricInfoV2 common{.version = version_of<FabricInfoV3>(3)};
  unsigned char health_summary = 0;
};

// Fields of the health mask. A flag has two bits, in which 0 is "not supported" and 2 is "false".
enum FabricFlag : unsigned { kDegradedBandwidth = 0, kRouteRecovery = 2, kRouteUnhealthy = 4, kTimeoutRecovery = 6 };
constexpr bool is_set(unsigned mask, FabricFlag flag) { return (mask >> flag & 3U) == 1; }
constexpr unsigned configuration_code(unsigned mask) { return mask >> 8U & 15U; }

struct RepairStatus {
  unsigned version = version_of<RepairStatus>(1);
  unsigned channel_pending = 0;
  unsigned tpc_pending = 0;
};

struct UnrepairableMemory {
  unsigned present = 0;
};

struct SramErrors {
  unsigned version = version_of<SramErrors>(1);
  unsigned long long counts[11]{};
  unsigned threshold_exceeded = 0;
};

}  // namespace whichrank::kernels::nvml13
