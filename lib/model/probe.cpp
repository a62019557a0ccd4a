#include "lib/model/probe.h"

#include <algorithm>
#include <array>

namespace whichrank {
namespace {

constexpr auto kTaskNames = std::to_array<std::string_view>(
    {"start", "context", "importer-start", "export-cumem", "import-cumem", "export-legacy", "import-legacy", "compute",
     "memory", "link-load", "peer-copy", "health", "rdma-host", "rdma-peer-memory", "rdma-dma-buf"});
static_assert(kTaskNames.size() == static_cast<std::size_t>(Task::rdma_dma_buf) + 1);

constexpr auto kOutcomeNames = std::to_array<std::string_view>(
    {"ok", "wrong-data", "hung", "stalled", "hardware-error", "refused", "busy", "unavailable", "unsupported", "absent",
     "no-device", "driver-error", "version-mismatch", "fabric-not-ready", "memlock", "memory-limit", "crashed"});
static_assert(kOutcomeNames.size() == static_cast<std::size_t>(Outcome::crashed) + 1);

template <typename Enum, std::size_t N>
Enum named(const std::array<std::string_view, N>& names, const std::string& name) {
  return static_cast<Enum>(std::min<std::size_t>(std::ranges::find(names, name) - names.begin(), N - 1));
}

}  // namespace

std::string_view to_string(Task task) { return kTaskNames.at(static_cast<std::size_t>(task)); }
std::string_view to_string(Outcome outcome) { return kOutcomeNames.at(static_cast<std::size_t>(outcome)); }

bool is_gpu_fault(RecoveryAction action) {
  return action >= RecoveryAction::reset && action <= RecoveryAction::system_reboot &&
         action != RecoveryAction::recover_imex_domain;
}

double ProbeStep::figure(const std::string& name) const {
  const auto found = figures.find(name);
  return found == figures.end() ? 0 : found->second;
}

std::vector<const ProbeStep*> ProbeResults::steps_of(Task task) const {
  std::vector<const ProbeStep*> found;
  for (const ProbeStep& step : steps) {
    if (step.task == task) found.push_back(&step);
  }
  return found;
}

const ProbeStep* ProbeResults::find(Task task, int gpu) const {
  for (const ProbeStep& step : steps) {
    if (step.task == task && step.gpu == gpu) return &step;
  }
  return nullptr;
}

const GpuInfo* ProbeResults::find_gpu(int index) const {
  const auto found = std::ranges::find(gpus, index, &GpuInfo::index);
  return found == gpus.end() ? nullptr : &*found;
}

void to_json(Json& json, const ProbeStep& step) {
  json = step.figures;
  json["task"] = to_string(step.task);
  json["outcome"] = to_string(step.outcome);
  json["seconds"] = step.seconds;
  if (step.gpu >= 0) json["gpu"] = step.gpu;
  if (step.peer >= 0) json["peer"] = step.peer;
  if (!step.port.empty()) json["port"] = step.port;
  if (!step.detail.empty()) json["detail"] = step.detail;
}

void from_json(const Json& json, ProbeStep& step) {
  step = {.task = named<Task>(kTaskNames, json_string(json, {"task"})),
          .gpu = static_cast<int>(json_int(json, {"gpu"}, -1)),
          .peer = static_cast<int>(json_int(json, {"peer"}, -1)),
          .port = json_string(json, {"port"}),
          .outcome = named<Outcome>(kOutcomeNames, json_string(json, {"outcome"})),
          .detail = json_string(json, {"detail"}),
          .seconds = json.value("seconds", 0.0)};
  for (const auto& [key, value] : json.items()) {
    if (value.is_number_float() && key != "seconds") step.figures[key] = value.get<double>();
  }
}

// nlohmann's macros define inline functions, which other files could not call.
#define WHICHRANK_JSON_FIELDS(Type, ...)                                                                        \
  void to_json(Json& nlohmann_json_j, const Type& nlohmann_json_t) {                                            \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(NLOHMANN_JSON_TO, __VA_ARGS__))                                    \
  }                                                                                                             \
  void from_json(const Json& nlohmann_json_j, Type& nlohmann_json_t) { /* NOLINT(bugprone-macro-parentheses) */ \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(NLOHMANN_JSON_FROM, __VA_ARGS__))                                  \
  }

WHICHRANK_JSON_FIELDS(GpuInfo, index, rocm, name, address, units, peak_bytes_per_second, unified_memory, partition,
                      exclusive, mps, cumem, dma_buf, gpudirect_rdma, fabric_handles, holds_page_cache, total_bytes,
                      others_bytes, peers)
WHICHRANK_JSON_FIELDS(GpuHealth, index, address, lost, mig, uncorrected_errors, remap_pending, remap_failed, slowdowns,
                      nvlinks_up, nvlink_known, nvlink_peers, fabric_error, fabric_pending, fabric_not_started,
                      multi_node_fabric, recovery, repair_pending, unrepairable_memory, sram_threshold_exceeded,
                      fabric_summary, fabric_degraded, fabric_recovering, fabric_route_unhealthy,
                      fabric_misconfiguration)

}  // namespace whichrank
