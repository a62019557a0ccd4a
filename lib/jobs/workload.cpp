#include "lib/jobs/workload.h"

#include <algorithm>
#include <array>

#include "lib/jobs/container.h"
#include "lib/jobs/kind_rules.h"
#include "lib/model/names.h"
#include "lib/model/rank_variables.h"

namespace whichrank::jobs {
namespace {

constexpr std::array<std::string_view, 4> kNodeCountFlags = {"--nnodes", "--num_machines", "--num_nodes",
                                                             "--num-nodes"};

std::string command_line(const Json& container) {
  std::string line;
  for (const char* part : {"command", "args"}) {
    for (const Json& word : json_array(container, {part})) line += json_string(word, {}) + " ";
  }
  return line;
}

// What the container's launcher is told, such as "4", "2:8" or "$NODES"; empty if nothing.
std::string node_count_of(const Json& container) {
  for (const char* name : kPodCountVariables) {
    const Json& variable = variable_of(container, name);
    if (!variable.is_null()) return json_string(variable, {"value"}, "$(valueFrom)");
  }
  const std::string line = command_line(container);
  for (const std::string_view flag : kNodeCountFlags) {
    for (const char separator : {'=', ' '}) {
      const std::size_t at = line.find(std::string(flag) + separator);
      if (at == std::string::npos) continue;
      const std::size_t value = at + flag.size() + 1;
      return line.substr(value, line.find_first_of(" \t\n\\", value) - value);
    }
  }
  return "";
}

Coupling coupling_of(const PodMarks& pod, const Kind& kind) {
  if (kind.has_one_pod) return Coupling::none;
  for (const Json& container : json_array(pod.pod(), {"spec", "containers"})) {
    const std::string count = node_count_of(container);
    if (count.empty() || count == "1") continue;
    const bool is_elastic = count.find(':') != std::string::npos && count.find('$') == std::string::npos;
    return is_elastic ? Coupling::assumed : Coupling::all;
  }
  return kind.coupling == nullptr || rules::is_gang_scheduled(pod) ? Coupling::all : kind.coupling(pod);
}

}  // namespace

std::optional<Workload> parse_workload_kind(std::string_view text) {
  if (text == "gang") return kGang;
  if (text == "independent") return kIndependent;
  if (text == "service") return kService;
  if (text == "distributed-service") return kDistributedService;
  return std::nullopt;
}

void read_workload(const Json& pod, JobRef& job) {
  const PodMarks marks(pod);
  const Kind& kind = kind_of(job);
  const Coupling coupling = coupling_of(marks, kind);
  const std::optional<Workload> declared = parse_workload_kind(marks[names::kWorkloadAnnotation]);
  if (declared && declared != kService) {
    job.workload = *declared;
    job.workload_declared = true;
    job.needs_all_pods = !declared->is_independent;
    return;
  }
  // "service" says only that the job may idle. Being Indexed is then too little to make one job of its pods.
  const bool is_only_indexed = kind.may_be_replicas && coupling == Coupling::assumed;
  job.workload = {.is_independent = coupling == Coupling::none || (declared && is_only_indexed),
                  .may_idle = declared || (kind.may_idle != nullptr && kind.may_idle(marks, coupling))};
  job.needs_all_pods = coupling == Coupling::all;
}

bool shows_ranks_in_other_pods(const Digest& digest, double pod_gpus) {
  const int highest_rank = digest.ranks.at(digest.ranks.size() - 1).value_or(-1);
  const int world = std::max(digest.world_size.value_or(0), highest_rank + 1);
  const int own = std::max(digest.ranks.size(), static_cast<int>(digest.traces.size()));
  return world > std::max(pod_gpus, 1.0) && world > own;
}

}  // namespace whichrank::jobs
