#include "agent/local_pod.h"

#include <fmt/core.h>

#include "lib/base/text.h"
#include "lib/jobs/container.h"
#include "lib/jobs/pod.h"
#include "lib/jobs/pod_status.h"
#include "lib/model/names.h"
#include "lib/model/rank_variables.h"

namespace whichrank::agent {
namespace {

constexpr std::size_t kLongestRankVariable = 32;

// A literal, or a label or an annotation by the downward API, as a Job gives its index.
std::string value_of_variable(const Json& pod, const Json& variable) {
  const std::vector<std::string> field = split(json_string(variable, {"valueFrom", "fieldRef", "fieldPath"}), '\'');
  if (field.size() != 3) return json_string(variable, {"value"});
  return json_string(pod, {"metadata", field[0] == "metadata.labels[" ? "labels" : "annotations", field[1]});
}

std::vector<std::string> rank_variables_of(const Json& pod, const Json& container) {
  std::vector<std::string> variables;
  for (const char* name : rank_variables()) {
    const std::string value = value_of_variable(pod, jobs::variable_of(container, name));
    if (!value.empty() && value.size() <= kLongestRankVariable && value.find("$(") == std::string::npos)
      variables.push_back(fmt::format("{}={}", name, printable(value)));
  }
  return variables;
}

std::string why_no_plugin(const Json& object, const jobs::Pod& pod, const Json& container) {
  if (pod.is_injected) return jobs::obstacle_to_plugin(container, jobs::plugin_mode(object, jobs::PluginMode::calls));
  if (json_object(object, {"metadata", "labels"}).contains(names::kLeftOutLabel))
    return "nothing could be injected into the pod";
  return "the pod was created before it opted in, or while the webhook was away. A new pod will have the plugin";
}

}  // namespace

LocalPod local_pod_of(const Json& object) {
  const jobs::Pod pod = jobs::pod_of(object);
  const std::set<std::string> names = jobs::job_containers(object);
  const Json& container =
      jobs::entry_named(json_array(object, {"spec", "containers"}), "name", names.empty() ? "" : *names.begin());
  const Json& volume = jobs::entry_named(json_array(object, {"spec", "volumes"}), "name", jobs::kPluginVolume);
  const Json& statuses = json_array(object, {"status", "containerStatuses"});
  const auto has_run = [](const Json& status) {
    return !json_at(status, {"state", "running"}).is_null() || jobs::is_real_exit(jobs::last_end(status));
  };
  return {.identity = {.kube_namespace = pod.state.kube_namespace,
                       .pod = pod.state.pod,
                       .uid = pod.uid,
                       .node = pod.state.node},
          .opt_in = jobs::opt_in_of(object),
          .has_sidecar = jobs::has_sidecar(object),
          .has_plugin_volume = pod.is_injected && !json_at(volume, {"projected"}).is_null(),
          .uses_gpus = pod.gpus > 0,
          .has_started = std::any_of(statuses.begin(), statuses.end(), has_run),
          .is_being_deleted = pod.deleting,
          .has_ended = pod.peer.finished,
          .changed_at = jobs::last_transition(object).value_or(pod.created),
          .containers = {names.begin(), names.end()},
          .variables = rank_variables_of(object, container),
          .no_plugin = why_no_plugin(object, pod, container)};
}

WatcherCommand watcher_command(const LocalPod& pod, const protocol::WatcherSettings& settings,
                               const std::string& counters) {
  WatcherCommand command{.arguments = {"--metrics-address=off", "--ras-address=off"}, .variables = pod.variables};
  for (const std::string& container : pod.containers) command.arguments.push_back("--container=" + container);
  if (!settings.quote_logs) command.arguments.emplace_back("--no-quotes");
  if (settings.detect_stalls && pod.uses_gpus) {
    std::string why = settings.has_plugin ? pod.no_plugin : "the plugin is disabled";
    if (why.empty()) why = "the plugin was not delivered to the pod";
    command.arguments.emplace_back("--watch-ranks");
    command.arguments.push_back(counters.empty() ? "--no-plugin=" + why : "--counters=" + counters);
  }
  command.variables.push_back("WHICHRANK_POD_NAME=" + pod.identity.pod);
  command.variables.push_back("WHICHRANK_POD_NAMESPACE=" + pod.identity.kube_namespace);
  command.variables.push_back("WHICHRANK_NODE_NAME=" + pod.identity.node);
  command.variables.push_back("WHICHRANK_RULES=" + settings.rules);
  return command;
}

}  // namespace whichrank::agent
