#include "lib/jobs/pod_start.h"

#include <fmt/core.h>

#include <algorithm>

#include "lib/jobs/pod_status.h"

namespace whichrank::jobs {
namespace {

using Obstacle = std::pair<Pending::Cause, std::string>;

// The kubelet gives these reasons to a container while nothing has gone wrong. Any other is an error.
bool is_ordinary_wait(const std::string& reason) {
  return reason.empty() || reason == "ContainerCreating" || reason == "PodInitializing" || reason == kRestartingAll;
}

std::optional<Obstacle> obstacle_to(const Json& status, bool is_init) {
  const std::string name = json_string(status, {"name"});
  const std::string reason = json_string(status, {"state", "waiting", "reason"});
  const Json& end = last_end(status);
  // An init container that has started is a sidecar that runs again, or a try that may yet succeed.
  const bool is_down = json_at(status, {"state", "running"}).is_null();
  if (is_init && is_down && is_real_exit(end) && json_int(end, {"exitCode"}) != 0) {
    return Obstacle{Pending::Cause::init_container,
                    fmt::format("init container {} ended with exit code {} ({})", name, json_int(end, {"exitCode"}),
                                json_string(end, {"reason"}))};
  }
  if (is_ordinary_wait(reason) || reason == "CrashLoopBackOff") return std::nullopt;
  // The message about a hook may quote what the hook printed.
  const bool is_of_hook = reason.find("Hook") != std::string::npos;
  const std::string message = is_of_hook ? reason : json_string(status, {"state", "waiting", "message"}, reason);
  return Obstacle{reason.find("Image") != std::string::npos ? Pending::Cause::image : Pending::Cause::kubelet, message};
}

std::optional<Obstacle> first_obstacle(const Json& object, const Pod& pod) {
  const Json& scheduled = condition_of(object, "PodScheduled");
  if (json_string(scheduled, {"status"}) == "False") {
    return Obstacle{Pending::Cause::scheduler, json_string(scheduled, {"message"}, json_string(scheduled, {"reason"}))};
  }
  const bool is_pending = json_string(object, {"status", "phase"}) == "Pending";
  if (!is_pending && pod.up_since) return std::nullopt;
  const Json& inits = json_array(object, {"status", "initContainerStatuses"});
  for (const Json& status : inits) {
    if (auto obstacle = obstacle_to(status, is_pending)) return obstacle;
  }
  for (const Json& status : json_array(object, {"status", "containerStatuses"})) {
    if (auto obstacle = obstacle_to(status, false)) return obstacle;
  }
  if (!is_pending || pod.up_since) return std::nullopt;

  // A gang scheduler may hold a pod without a word, as does a scheduler that is not installed.
  if (pod.peer.node.empty()) return Obstacle{Pending::Cause::scheduler, ""};
  for (const Json& status : inits) {
    const std::string name = json_string(status, {"name"});
    const Json& spec = entry_named(json_array(object, {"spec", "initContainers"}), "name", name);
    const bool has_given_way = json_string(spec, {"restartPolicy"}) == "Always" && json_bool(status, {"started"});
    if (json_at(status, {"state", "running"}).is_null() || has_given_way) continue;
    return Obstacle{Pending::Cause::slow, fmt::format("init container {} is still running", name)};
  }
  // Why is only in the pod's Events.
  const bool lacks_sandbox = json_string(condition_of(object, "PodReadyToStartContainers"), {"status"}) == "False";
  return Obstacle{lacks_sandbox ? Pending::Cause::sandbox : Pending::Cause::slow, ""};
}

}  // namespace

std::optional<Pending> pending_of(const Json& object, const Pod& pod) {
  const std::string phase = json_string(object, {"status", "phase"});
  if (phase == "Succeeded" || phase == "Failed") return std::nullopt;
  const std::optional<Obstacle> obstacle = first_obstacle(object, pod);
  if (!obstacle) return std::nullopt;
  // A pod that is restarted in place is Pending again, from when it ceased to be Ready.
  const WallTime since = std::max(pod.scheduled_at, last_transition(object)).value_or(pod.created);
  return Pending{.cause = obstacle->first, .message = cluster_words(obstacle->second), .since = since};
}

}  // namespace whichrank::jobs
