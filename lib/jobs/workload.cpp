#include "lib/jobs/workload.h"

#include <algorithm>
#include <array>

#include "lib/jobs/container.h"
#include "lib/model/rank_variables.h"

namespace whichrank::jobs {
namespace {

constexpr std::array<std::string_view, 4> kNodeCountFlags = {"--nnodes", "--num_machines", "--num_nodes",
                                                             "--num-nodes"};
constexpr std::array kPodGroupKeys = {"scheduling.k8s.io/group-name", "scheduling.x-k8s.io/pod-group",
                                      "pod-group.scheduling.sigs.k8s.io/name"};

std::string command_line(const Json& container) {
  std::string line;
  for (const char* part : {"command", "args"}) {
    for (const Json& word : json_array(container, {part})) line += json_string(word, {}) + " ";
  }
  return line;
}

bool launches_on_several_nodes(const Json& container) {
  for (const char* name : kPodCountVariables) {
    const Json& variable = variable_of(container, name);
    if (!variable.is_null() && json_string(variable, {"value"}) != "1") return true;
  }
  const std::string line = command_line(container);
  return std::ranges::any_of(kNodeCountFlags, [&](std::string_view flag) {
    const std::size_t at = line.find(flag);
    if (at == std::string::npos) return false;
    const std::size_t value = at + flag.size() + 1;
    return line.substr(value, line.find_first_of(" \t\n\\", value) - value) != "1";
  });
}

bool has_gang_settings(const Json& pod) {
  const bool in_pod_group = std::ranges::any_of(kPodGroupKeys, [&](const char* key) {
    return !json_at(pod, {"metadata", "labels", key}).is_null() ||
           !json_at(pod, {"metadata", "annotations", key}).is_null();
  });
  const Json& containers = json_array(pod, {"spec", "containers"});
  return in_pod_group || std::any_of(containers.begin(), containers.end(), launches_on_several_nodes);
}

Workload kind_of_batch_job(const Json& pod) {
  const auto has = [&](const char* key) {
    return !json_at(pod, {"metadata", "annotations", key}).is_null() ||
           !json_at(pod, {"metadata", "labels", key}).is_null();
  };
  // A subdomain gives the pods names by which to find each other.
  if (has_gang_settings(pod) || !json_string(pod, {"spec", "subdomain"}).empty()) return kGang;
  // The controller counts failures by index only under backoffLimitPerIndex, which lets one index fail alone.
  const bool is_indexed = has("batch.kubernetes.io/job-completion-index");
  const bool fails_by_index = has("batch.kubernetes.io/job-index-failure-count");
  return is_indexed && !fails_by_index ? kGang : kIndependent;
}

}  // namespace

std::optional<Workload> parse_workload_kind(std::string_view text) {
  if (text == "gang") return kGang;
  if (text == "independent") return kIndependent;
  if (text == "service") return kService;
  return std::nullopt;
}

Workload infer_workload_kind(const Json& pod, std::string_view job_kind, std::string_view api_version) {
  if (job_kind == "Job" && api_version == "batch/v1") return kind_of_batch_job(pod);
  if (job_kind == "StatefulSet") return has_gang_settings(pod) ? kGang : kService;
  if (job_kind != "Pod") return kGang;
  const bool never_ends = json_string(pod, {"spec", "restartPolicy"}, "Always") == "Always";
  return never_ends ? kService : kIndependent;
}

bool shows_ranks_in_other_pods(const Digest& digest, double pod_gpus) {
  const int highest_rank = digest.ranks.at(digest.ranks.size() - 1).value_or(-1);
  const int world = std::max(digest.world_size.value_or(0), highest_rank + 1);
  const int own = std::max(digest.ranks.size(), static_cast<int>(digest.traces.size()));
  return world > std::max(pod_gpus, 1.0) && world > own;
}

}  // namespace whichrank::jobs
