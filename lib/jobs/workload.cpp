#include "lib/jobs/workload.h"

#include <algorithm>
#include <array>

#include "lib/jobs/container.h"
#include "lib/jobs/pod.h"
#include "lib/model/names.h"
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

// Some controllers use an annotation where others use a label.
const Json& mark_of(const Json& pod, std::string_view key) {
  const Json& label = json_at(pod, {"metadata", "labels", key});
  return label.is_null() ? json_at(pod, {"metadata", "annotations", key}) : label;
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

// What the spec shows of how the job's pods depend on each other.
enum class Coupling {
  none,     // each works alone
  assumed,  // they share a verdict, but may well work without one of them
  all,      // none can work without the others
};

Coupling coupling_by_settings(const Json& pod) {
  for (const Json& container : json_array(pod, {"spec", "containers"})) {
    const std::string count = node_count_of(container);
    if (count.empty() || count == "1") continue;
    const bool is_elastic = count.find(':') != std::string::npos && count.find('$') == std::string::npos;
    return is_elastic ? Coupling::assumed : Coupling::all;
  }
  const auto is_set = [&](const char* key) { return !mark_of(pod, key).is_null(); };
  return std::ranges::any_of(kPodGroupKeys, is_set) ? Coupling::all : Coupling::none;
}

Coupling coupling_of(const Json& pod, const JobRef& job) {
  if (job.kind == "Pod") return Coupling::none;
  if (const Coupling coupling = coupling_by_settings(pod); coupling != Coupling::none) return coupling;
  if (job.kind == "StatefulSet") return Coupling::none;
  if (job.kind == "RayCluster") return Coupling::assumed;
  if (job.api_version != "batch/v1") return Coupling::all;
  // A subdomain gives the pods names by which to find each other.
  if (!json_string(pod, {"spec", "subdomain"}).empty()) return Coupling::all;
  // The controller counts failures by index only under backoffLimitPerIndex, which lets one index fail alone.
  const bool is_indexed = !mark_of(pod, "batch.kubernetes.io/job-completion-index").is_null();
  const bool fails_by_index = !mark_of(pod, "batch.kubernetes.io/job-index-failure-count").is_null();
  return is_indexed && !fails_by_index ? Coupling::assumed : Coupling::none;
}

bool has_readiness_probe(const Json& pod) {
  const std::set<std::string> own = job_containers(pod);
  const Json& containers = json_array(pod, {"spec", "containers"});
  return std::any_of(containers.begin(), containers.end(), [&](const Json& container) {
    return own.contains(json_string(container, {"name"})) && !json_at(container, {"readinessProbe"}).is_null();
  });
}

bool may_idle(const Json& pod, const JobRef& job, Coupling coupling) {
  if (job.kind == "LeaderWorkerSet") return true;
  // KubeRay puts this label on the pods of a RayService alone.
  if (job.kind == "RayCluster") return !mark_of(pod, "ray.io/serve").is_null();
  // Training gangs run as StatefulSets too, but have no use for a readiness probe.
  if (job.kind == "StatefulSet") return coupling == Coupling::none || has_readiness_probe(pod);
  if (job.kind != "Pod") return false;
  const auto is_notebook = [&](const char* key) { return mark_of(pod, key) == "singleuser-server"; };  // JupyterHub's
  return json_string(pod, {"spec", "restartPolicy"}, "Always") == "Always" || is_notebook("component") ||
         is_notebook("app.kubernetes.io/component");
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
  const Coupling coupling = coupling_of(pod, job);
  const std::optional<Workload> declared =
      parse_workload_kind(json_string(mark_of(pod, names::kWorkloadAnnotation), {}));
  if (declared && declared != kService) {
    job.workload = *declared;
    job.workload_declared = true;
    job.needs_all_pods = !declared->is_independent;
    return;
  }
  // "service" says only that the job may idle. Being Indexed is then too little to make one job of its pods.
  const bool is_only_indexed = job.api_version == "batch/v1" && coupling == Coupling::assumed;
  job.workload = {.is_independent = coupling == Coupling::none || (declared && is_only_indexed),
                  .may_idle = declared || may_idle(pod, job, coupling)};
  job.needs_all_pods = coupling == Coupling::all;
}

bool shows_ranks_in_other_pods(const Digest& digest, double pod_gpus) {
  const int highest_rank = digest.ranks.at(digest.ranks.size() - 1).value_or(-1);
  const int world = std::max(digest.world_size.value_or(0), highest_rank + 1);
  const int own = std::max(digest.ranks.size(), static_cast<int>(digest.traces.size()));
  return world > std::max(pod_gpus, 1.0) && world > own;
}

}  // namespace whichrank::jobs
