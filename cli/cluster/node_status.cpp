#include "cli/cluster/node_status.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "cli/cluster/kubectl.h"
#include "cli/cluster/objects.h"
#include "lib/base/text.h"
#include "lib/jobs/stored_health.h"
#include "lib/model/names.h"

namespace whichrank::cli {
namespace {

// The agent's checks that can fail a node. The others only warn.
constexpr std::array kChecksThatFailANode = {"driver", "gpu-health", "rdma-ports"};

// An agent may fall silent under one leader, which then goes, and not be missed by the next at once.
constexpr Seconds kOldestHealthyReport = jobs::kAgentSilence + kStaleLeaseAge + jobs::kTimeToHearAgents;

std::optional<WallTime> transition_of(const Json& condition) {
  return parse_time(json_string(condition, {"lastTransitionTime"}));
}

Gap unreadable(const Error& error) {
  if (is_forbidden(error)) return {"You may not see whether the operator and the agents run."};
  return {"Whether the operator and the agents run could not be read: " + printable(error.message)};
}

std::optional<Gap> gap_in_leadership(const Json& leases, WallTime now) {
  if (leases.empty()) return Gap{"The chart is not installed, so nothing checks the nodes."};
  const Json& lease = json_at(leases.front(), {"spec"});
  const std::optional<WallTime> renewed_at = parse_time(json_string(lease, {"renewTime"}));
  if (!json_string(lease, {"holderIdentity"}).empty() && renewed_at > now - kStaleLeaseAge) return std::nullopt;
  return Gap{"No replica of the operator leads, so no agent is heard.", renewed_at};
}

std::optional<Gap> gap_in_reports(const Json& node, const jobs::NodeHealth& health, const Watchers& watchers) {
  if (watchers.gap) return watchers.gap;
  if (!watchers.nodes_with_agent.contains(name_of(node))) return Gap{"No agent is ready there.", health.silent_since};
  if (health.silent_since) return Gap{"Its agent runs, and the operator does not hear it.", health.silent_since};
  if (health.results.empty()) return Gap{"Its agent has not reported yet."};
  if (watchers.is_outdated(name_of(node)))
    return Gap{"The operator's leader has not heard its agent, or cannot write its Node."};
  if (health.boot_id != jobs::kubelet_status_of(node).boot_id)
    return Gap{"Its agent has not reported since it rebooted."};
  for (const char* check : kChecksThatFailANode) {
    if (!health.results.contains(check) || health.results.at(check).status == Status::unknown)
      return Gap{fmt::format("Its agent could not make the check {}.", check)};
  }
  const auto has_run = [](const auto& result) { return result.second.status != Status::skip; };
  if (std::ranges::none_of(health.results, has_run)) return Gap{"Its agent found nothing to check."};
  return std::nullopt;
}

struct ShownFault {
  bool is_confirmed = false;
  std::string message;
  std::optional<WallTime> since;
};

// By the node's condition, or by the evidence from which the operator is about to write one.
std::optional<ShownFault> fault_on(const Json& node, const jobs::NodeHealth& health) {
  const Json& condition = condition_of(node, names::kNodeFault);
  const std::optional<jobs::NodeFault> fault = health.fault(jobs::kubelet_status_of(node));
  const bool is_claim = json_string(condition, {"reason"}) == "ReportedByPod";
  if (json_string(condition, {"status"}) == "True" && !(is_claim && fault && fault->confirmed))
    return ShownFault{!is_claim, printable(json_string(condition, {"message"})), transition_of(condition)};
  if (!fault) return std::nullopt;
  return ShownFault{fault->confirmed, printable(fault->message), std::nullopt};
}

// The checks that gave this status, by name.
std::string checks_with(const jobs::NodeHealth& health, Status status) {
  std::vector<std::string> checks;
  for (const auto& [check, result] : health.results) {
    if (result.status == status) checks.push_back(check);
  }
  return checks.empty() ? "none" : join(checks, ", ");
}

}  // namespace

std::set<std::string> nodes_with_ready_agent(const Json& pods) {
  std::set<std::string> nodes;
  for (const Json& pod : pods) {
    const bool is_agent = json_string(pod, {"metadata", "labels", "app.kubernetes.io/component"}) == "agent";
    if (is_agent && is_ready(pod) && json_at(pod, {"metadata", "deletionTimestamp"}).is_null())
      nodes.insert(json_string(pod, {"spec", "nodeName"}));
  }
  return nodes;
}

Watchers watchers_of(const Result<Json>& leases, const Result<Json>& pods, WallTime now) {
  if (!leases || !pods) return {.gap = unreadable(leases ? pods.error() : leases.error())};
  Watchers watchers{gap_in_leadership(*leases, now), nodes_with_ready_agent(*pods)};
  for (const Json& lease : *leases) {
    const std::string listed = json_string(lease, {"metadata", "annotations", names::kOutdatedNodesAnnotation});
    for (const std::string& node : split(listed, ',')) watchers.outdated_nodes.insert(node);
  }
  return watchers;
}

bool Watchers::is_outdated(const std::string& node) const {
  return outdated_nodes.contains(node) || outdated_nodes.contains(names::kEveryNode);
}

std::string confirmed_fault(const Json& node) {
  const Json& fault = condition_of(node, names::kNodeFault);
  const bool is_confirmed =
      json_string(fault, {"status"}) == "True" && json_string(fault, {"reason"}) != "ReportedByPod";
  return is_confirmed ? printable(json_string(fault, {"message"})) : "";
}

std::string lacking_hardware(const Json& node) {
  const std::int64_t allocatable = allocatable_gpus_on(node);
  if (allocatable < gpus_on(node)) {
    return fmt::format("Only {} of its {} GPUs are allocatable, as when the device plugin finds one unhealthy.",
                       allocatable, gpus_on(node));
  }
  return printable(jobs::node_health_from_json(jobs::health_on(node)).lacks_in_service(jobs::kubelet_status_of(node)));
}

NodeStatus node_status_of(const Json& node, const Watchers& watchers) {
  using Word = NodeStatus::Word;
  const jobs::NodeRecord record = jobs::record_on(node).value_or(jobs::NodeRecord());
  if (record.holds_node()) return {Word::faulty, record.note, record.began};

  const jobs::NodeHealth health = jobs::node_health_from_json(jobs::health_on(node));
  const std::optional<ShownFault> fault = fault_on(node, health);
  if (fault && fault->is_confirmed) return {Word::faulty, fault->message, fault->since};

  // What Kubernetes knows comes before what is only suspected.
  const Json& ready = condition_of(node, "Ready");
  if (!is_ready(node)) return {Word::not_ready, printable(json_string(ready, {"message"})), transition_of(ready)};
  if (fault) return {Word::suspect, fault->message, fault->since};
  if (std::string lack = lacking_hardware(node); !lack.empty())
    return {Word::suspect, std::move(lack), health.vanished_at ? health.vanished_at : health.less_since};

  if (const std::optional<Gap> gap = gap_in_reports(node, health, watchers))
    return {Word::unknown, gap->missing, gap->since};
  return {
      Word::healthy,
      fmt::format("Its agent reported within the last {:.0f} minutes. Passed: {}. Warned: {}.",
                  kOldestHealthyReport / 1min, checks_with(health, Status::pass), checks_with(health, Status::warn)),
      std::nullopt};
}

std::string_view to_string(NodeStatus::Word word) {
  constexpr auto kWords = std::to_array<std::string_view>({"unknown", "healthy", "suspect", "faulty", "not-ready"});
  return kWords.at(static_cast<std::size_t>(word));
}

}  // namespace whichrank::cli
