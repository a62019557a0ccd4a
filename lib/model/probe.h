#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "lib/base/json.h"

namespace whichrank {

enum class Task {
  start,    // load the GPU driver
  context,  // take one GPU into use
  importer_start,
  export_cumem,
  import_cumem,
  export_legacy,
  import_legacy,
  compute,
  memory,
  link_load,
  peer_copy,
  health,
  rdma_host,
  rdma_peer_memory,
  rdma_dma_buf,
};

enum class Outcome {
  ok,
  wrong_data,
  hung,            // a kernel or a transfer did not end
  stalled,         // a call into the driver did not return
  hardware_error,  // the driver blames the device
  refused,         // a call failed for another reason
  busy,            // others hold the device or its memory
  unavailable,     // the driver gives no context: a fault, unless another process has exclusive use
  unsupported,     // by the device, the driver or our own build
  absent,          // no such driver or device is here
  no_device,       // the driver's library started, and found no GPU
  driver_error,    // the driver failed, and names no reason
  version_mismatch,
  fabric_not_ready,
  memlock,
  memory_limit,  // the container's
  crashed,       // our probe did
};

// One thing that a probe tried, and how it went.
struct ProbeStep {
  Task task = Task::start;
  int gpu = -1;
  int peer = -1;     // the GPU that it wrote to
  std::string port;  // the RDMA port that it used
  Outcome outcome = Outcome::ok;
  std::string detail;
  double seconds = 0;
  std::map<std::string, double> figures;

  bool ok() const { return outcome == Outcome::ok; }
  bool is_start_up() const { return task == Task::start || task == Task::context || task == Task::importer_start; }
  double figure(const std::string& name) const;  // 0 if it is absent
};

// A GPU as its runtime describes it.
struct GpuInfo {
  int index = 0;
  bool rocm = false;
  std::string name;
  std::string address;
  int units = 0;  // SMs or CUs
  double peak_bytes_per_second = 0;
  bool unified_memory = false;
  bool partition = false;  // a MIG instance, or a compute partition of an AMD GPU
  bool exclusive = false;  // one process at a time
  bool mps = false;
  bool cumem = false;
  bool dma_buf = false;
  bool gpudirect_rdma = true;
  bool fabric_handles = false;    // it can share memory with other nodes over NVLink
  bool holds_page_cache = false;  // the operating system may use its memory, as on Grace
  std::int64_t total_bytes = 0;
  std::int64_t others_bytes = 0;  // at least this much is held by other processes
  std::vector<int> peers;         // those that it claims access to
};

// What NVIDIA's driver says must be done about a GPU. The numbers are NVML's, and those of Xid 154.
enum class RecoveryAction {
  not_known = -1,
  none = 0,
  reset = 1,
  reboot = 2,
  drain_peer_traffic = 3,
  drain_and_reset = 4,
  recover_imex_domain = 5,
  bus_reset = 6,
  system_reboot = 7
};

// IMEX is a service of several nodes, and an action that we do not know may be as little the GPU's fault.
bool is_gpu_fault(RecoveryAction action);

// NVML's verdict on a GPU's NVLink fabric, by its numbers.
enum class FabricSummary { not_known = 0, healthy = 1, unhealthy = 2, limited_capacity = 3 };

inline constexpr const char* kNoNvlinkPartition = "no NVLink partition";

// The number formats of tensor cores. The compute step has a figure of each name: 1 if it was tested, or else 0.
inline constexpr std::array<const char*, 5> kTensorFormats = {"FP16", "BF16", "TF32", "INT8", "FP8"};

// A GPU as NVML describes it. A negative number means that the card does not say.
struct GpuHealth {
  int index = 0;
  std::string address;
  bool lost = false;
  bool mig = false;
  std::int64_t uncorrected_errors = -1;  // since the driver was loaded
  bool remap_pending = false;
  bool remap_failed = false;
  bool repair_pending = false;  // a spare memory channel or TPC takes over at the next reset
  bool unrepairable_memory = false;
  bool sram_threshold_exceeded = false;
  std::vector<std::string> slowdowns;
  int nvlinks_up = -1;
  bool nvlink_known = false;
  std::vector<std::string> nvlink_peers;
  std::string fabric_error;
  bool fabric_pending = false;
  bool fabric_not_started = false;
  bool multi_node_fabric = false;  // it has joined an NVLink domain that may reach other nodes
  FabricSummary fabric_summary = FabricSummary::not_known;
  bool fabric_degraded = false;
  bool fabric_recovering = false;
  bool fabric_route_unhealthy = false;
  std::string fabric_misconfiguration;
  RecoveryAction recovery = RecoveryAction::not_known;
};

struct ProbeResults {
  std::vector<GpuInfo> gpus;
  std::vector<GpuHealth> health;
  std::vector<ProbeStep> steps;

  std::vector<const ProbeStep*> steps_of(Task task) const;
  const ProbeStep* find(Task task, int gpu = -1) const;
  const GpuInfo* find_gpu(int index) const;
};

std::string_view to_string(Task task);
std::string_view to_string(Outcome outcome);

// Probes send these to their parent, which is the same program: from_json may throw on anything else.
void to_json(Json& json, const ProbeStep& step);
void to_json(Json& json, const GpuInfo& gpu);
void to_json(Json& json, const GpuHealth& health);
void from_json(const Json& json, ProbeStep& step);
void from_json(const Json& json, GpuInfo& gpu);
void from_json(const Json& json, GpuHealth& health);

}  // namespace whichrank
