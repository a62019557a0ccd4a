#include "cli/cluster/fleet_checks.h"

#include <fmt/core.h>

#include <map>
#include <set>

#include "cli/cluster/objects.h"
#include "lib/base/output.h"
#include "lib/base/text.h"
#include "lib/jobs/pod.h"
#include "lib/jobs/stored_health.h"
#include "lib/model/names.h"

namespace whichrank::cli {
namespace {

constexpr Seconds kRecentPreflight = 1h;
constexpr std::size_t kLongestBlockMessage = 300;

bool is_ready_gpu_node(const Json& node) { return gpus_on(node) > 0 && is_ready(node); }

bool was_blocked(const jobs::Pod& pod) { return pod.state.outcome == PodOutcome::blocked; }

WallTime preflight_time(const jobs::Pod& pod) {
  const WallTime scheduled_at = pod.scheduled_at.value_or(pod.created);
  return was_blocked(pod) ? pod.state.ended_at.value_or(scheduled_at) : scheduled_at;
}

// By node: the GPU pod whose preflight ended last, if that was recent.
std::map<std::string, jobs::Pod> last_checked_pods(const Json& pods, WallTime now) {
  std::map<std::string, jobs::Pod> last;
  for (const Json& object : pods) {
    const jobs::Pod pod = jobs::pod_of(object);
    if (pod.gpus == 0 || !pod.preflight_exit || now - preflight_time(pod) > kRecentPreflight) continue;
    jobs::Pod& newest = last.try_emplace(pod.state.node, pod).first->second;
    if (preflight_time(newest) < preflight_time(pod)) newest = pod;
  }
  return last;
}

std::string block_message(const jobs::Pod& pod) {
  return fmt::format("Pod {}/{} says: {}", pod.state.kube_namespace, pod.state.pod,
                     shorten(pod.preflight_message.substr(0, pod.preflight_message.find('\n')), kLongestBlockMessage));
}

}  // namespace

std::string some_of(std::vector<std::string> names) {
  constexpr std::size_t kMost = 5;
  const std::string rest = names.size() > kMost ? fmt::format(" and {} more", names.size() - kMost) : "";
  names.resize(std::min(names.size(), kMost));
  return join(names, ", ") + rest;
}

Finding judge_blocked(const Json& nodes, const Json& pods, const std::string& kubectl, WallTime now) {
  const std::map<std::string, jobs::Pod> last_pods = last_checked_pods(pods, now);
  std::size_t passing = 0;
  std::string example;
  for (const auto& [node, pod] : last_pods) {
    if (was_blocked(pod)) example = block_message(pod);
    if (!was_blocked(pod)) ++passing;
  }

  std::size_t gpu_nodes = 0;
  std::size_t blocking = 0;
  for (const Json& node : nodes) {
    if (!is_ready_gpu_node(node)) continue;
    ++gpu_nodes;
    // The node's fault outlasts a blocked pod that has been deleted.
    const Json& fault = condition_of(node, names::kNodeFault);
    const auto pod = last_pods.find(name_of(node));
    const bool has_pod = pod != last_pods.end();
    const bool has_pod_since_fault =
        has_pod && preflight_time(pod->second) > parse_time(json_string(fault, {"lastTransitionTime"}));
    if (has_pod && was_blocked(pod->second)) {
      ++blocking;
    } else if (json_string(fault, {"status"}) == "True" && !has_pod_since_fault) {
      ++blocking;
      if (example.empty())
        example = name_of(node) + ": " + shorten(json_string(fault, {"message"}), kLongestBlockMessage);
    }
  }

  const std::string next = fmt::format(
      "See why with `{} whichrank nodes`. If the check is wrong, set it to warn or skip in the chart's preflight "
      "values.",
      kubectl);
  if (gpu_nodes > 0 && blocking == gpu_nodes) {
    return {.status = Status::fail,
            .summary = fmt::format("GPU pods are blocked on every ready GPU node ({}). {}", gpu_nodes, example),
            .next = next};
  }
  if (!last_pods.empty() && passing == 0) {
    return {
        .status = Status::warn,
        .summary = fmt::format("On each of the {} that ran a preflight in the last hour, the last pod was blocked. {}",
                               counted(last_pods.size(), "node"), example),
        .next = next};
  }
  return {.status = Status::pass,
          .summary = fmt::format("In the last hour GPU pods passed their preflight on {}. {} of {} block them.",
                                 counted(passing, "node"), blocking, counted(gpu_nodes, "ready GPU node"))};
}

Finding judge_demoted(const Json& nodes, const std::string& kubectl) {
  std::set<std::string> demoted;
  for (const Json& node : nodes) {
    const jobs::NodeHealth health = jobs::node_health_from_json(jobs::health_on(node));
    for (const auto& [check, fault] : health.faults) {
      if (fault.demoted) demoted.insert(check + " in every namespace");
    }
    for (const auto& [scope, claim] : health.claims) {
      if (claim.demoted) demoted.insert(scope.first + " in namespace " + scope.second);
    }
  }
  if (demoted.empty()) return {.status = Status::pass, .summary = "No check has been demoted to a warning."};
  return {.status = Status::fail,
          .summary = fmt::format("A check failed on many nodes at once, and now blocks no pod: {}.",
                                 some_of({demoted.begin(), demoted.end()})),
          .next = "Look for a change to the whole fleet: " + kubectl + " whichrank nodes"};
}

std::optional<Finding> judge_agents_heard(const Json& nodes, const Watchers& watchers,
                                          const std::string& operator_logs) {
  std::vector<std::string> silent;
  std::vector<std::string> never_heard;
  std::vector<std::string> outdated;
  for (const Json& node : nodes) {
    if (!is_ready_gpu_node(node)) continue;
    const jobs::NodeHealth health = jobs::node_health_from_json(jobs::health_on(node));
    if (health.results.empty()) never_heard.push_back(name_of(node));
    if (!health.results.empty() && health.silent_since) silent.push_back(name_of(node));
    if (watchers.is_outdated(name_of(node))) outdated.push_back(name_of(node));
  }
  if (!silent.empty()) {
    return Finding{.status = Status::fail,
                   .summary = "The operator no longer hears the agent of " + some_of(silent) + ".",
                   .next = operator_logs};
  }
  if (!outdated.empty()) {
    return Finding{.status = Status::unknown,
                   .summary = "The operator's leader has not heard the agent of " + some_of(outdated) +
                              ", or cannot write what it heard to the Node.",
                   .next = operator_logs};
  }
  if (never_heard.empty()) return std::nullopt;
  return Finding{.status = Status::unknown,
                 .summary = "The operator has not yet heard the agent of " + some_of(never_heard) + ".",
                 .next = "Run this again in a minute. If it stays so: " + operator_logs};
}

}  // namespace whichrank::cli
