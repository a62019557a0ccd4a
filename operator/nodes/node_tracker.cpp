#include "operator/nodes/node_tracker.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/jobs/kernel_lines.h"
#include "lib/model/names.h"

namespace whichrank::op {
namespace {

constexpr Seconds kClaimSeconds = 3600s;
constexpr Seconds kAtOnceSeconds = 600s;
constexpr Seconds kReplanSeconds = 10s;
constexpr Seconds kKernelLineDelay = 5s;  // by which a line's time may follow the exit that it explains
constexpr Seconds kAgentSilence = 5min;   // after which its last findings no longer confirm or rule out a cause
constexpr std::size_t kMaxClaims = 64;

bool is_check_id(const std::string& id) {
  return !id.empty() && id.size() <= 40 && id.find_first_not_of("abcdefghijklmnopqrstuvwxyz-") == std::string::npos;
}

std::string node_path(const NodeObject& node) { return kube::object_path("v1", "", "nodes", node.name); }

void plan_condition(const NodeObject& node, const std::optional<NodeFault>& fault, const Now& now, Writes& writes) {
  const NodeFault shown = fault.value_or(NodeFault{.reason = "Healthy", .message = "The node passes again."});
  Json condition = {{"type", names::kNodeFault},
                    {"status", fault ? "True" : "False"},
                    {"reason", shown.reason},
                    {"message", shown.message},
                    {"lastHeartbeatTime", format_time(now.wall)}};
  if (fault.has_value() == node.fault_reason.empty()) condition["lastTransitionTime"] = format_time(now.wall);
  writes.push_back({.priority = Write::Priority::culprit,
                    .key = "node-condition/" + node.name,
                    .path = node_path(node) + "/status",
                    .body = {{"status", {{"conditions", Json::array({condition})}}}}});
  if (fault && fault->reason == node.fault_reason) return;
  writes.push_back(event_write({.about = {.kind = "Node", .name = node.name, .uid = node.uid},
                                .key = shown.reason + node.version,
                                .reason = fault ? shown.reason : "NodeFaultCleared",
                                .message = shown.message,
                                .warning = fault.has_value()}));
}

// Taints are one list with no merge key, so the version guards the others'.
Write taint_write(const NodeObject& node, const std::optional<NodeFault>& fault) {
  Json taints = node.other_taints;
  if (fault) taints.push_back({{"key", names::kFaultTaint}, {"value", fault->check}, {"effect", "NoSchedule"}});
  return {.verb = Write::Verb::merge_patch,
          .priority = Write::Priority::diagnosis,
          .key = "node-taint/" + node.name,
          .path = node_path(node),
          .body = {{"metadata", {{"resourceVersion", node.version}}}, {"spec", {{"taints", std::move(taints)}}}}};
}

}  // namespace

void NodeTracker::node_changed(NodeObject object) {
  const std::string name = object.name;
  nodes_[name].object = std::move(object);
}

void NodeTracker::node_deleted(const std::string& uid) {
  std::erase_if(nodes_, [&](const auto& entry) { return entry.second.object.uid == uid; });
}

void NodeTracker::on_agent_report(const std::string& name, const protocol::NodeReport& report, const Now& now) {
  const auto found = nodes_.find(name);
  if (found == nodes_.end()) return;
  Node& node = found->second;
  if (!node.findings && !node.object.fault_reason.empty()) node.inherited_at = now.steady;
  const std::map<std::string, SteadyTime> failing_before = std::exchange(node.failing_since, {});
  node.findings.emplace();
  node.reported_at = now.steady;
  node.is_agent_silent = false;
  for (const Finding& finding : report.findings) {
    if (!is_check_id(finding.id)) continue;
    if (finding.status == Status::fail) {
      node.failing_since[finding.id] = failing_before.contains(finding.id) ? failing_before.at(finding.id) : now.steady;
    }
    // Many nodes have a standing warning, such as a port that was never cabled, so a repair need not end in a pass.
    for (auto& [scope, claim] : node.claims) {
      if (scope.first == finding.id && !claim.agent_saw) claim.agent_saw = finding.summary;
    }
    std::erase_if(node.claims, [&](const auto& claim) {
      return claim.first.first == finding.id && claim.second.agent_saw != finding.summary;
    });
    node.findings->push_back(finding);
  }
  node.kernel_log.clear();
  for (const protocol::NodeReport::KernelLine& line : report.kernel_log) {
    node.kernel_log.push_back({now.wall - line.age, line.text});
  }
}

void NodeTracker::on_preflight_report(const PodState& pod, const PreflightReport& report, const Now& now) {
  const auto found = nodes_.find(pod.node);
  if (found == nodes_.end()) return;
  Node& node = found->second;
  const std::vector<std::string> only_warning = demoted(pod.kube_namespace);
  for (const Finding& finding : report.checks) {
    if (!is_check_id(finding.id)) continue;
    const Scope scope{finding.id, pod.kube_namespace};
    const bool is_demoted = std::find(only_warning.begin(), only_warning.end(), finding.id) != only_warning.end();
    const bool failed = finding.status == Status::fail || (is_demoted && finding.status == Status::warn);
    if (failed && finding.fault == Fault::node && (node.claims.size() < kMaxClaims || node.claims.contains(scope))) {
      Claim& claim = node.claims.try_emplace(scope, Claim{.since = now.steady}).first->second;
      claim.pod = pod.pod;
      claim.renewed = now.steady;
    } else if (finding.status == Status::pass) {
      node.claims.erase(scope);
    }
  }
}

bool NodeTracker::is_lost(const std::string& node) const {
  const auto found = nodes_.find(node);
  return found != nodes_.end() && found->second.object.lost;
}

void NodeTracker::add_facts(const jobs::Pod& pod, PodState& state) const {
  const auto found = nodes_.find(state.node);
  if (found == nodes_.end() || !found->second.findings || found->second.is_agent_silent) return;
  const Node& node = found->second;
  std::copy_if(node.findings->begin(), node.findings->end(), std::back_inserter(state.findings),
               [](const Finding& finding) { return !finding.confirms.empty() || !finding.rules_out.empty(); });
  for (const DatedKernelLine& line : jobs::kernel_lines_for(pod.uid, node.kernel_log)) {
    const WallTime at = line.at;
    if (at >= pod.created && at <= state.ended_at.value_or(at) + kKernelLineDelay)
      state.kernel_log.push_back(printable(line.text));
  }
}

std::vector<std::string> NodeTracker::demoted(const std::string& kube_namespace) const {
  std::vector<std::string> checks;
  for (const auto& [check, scope] : tripped_) {
    if (scope.empty() || scope == kube_namespace) checks.push_back(check);
  }
  return checks;
}

std::size_t NodeTracker::fleet_size() const {
  const auto with_gpus =
      std::count_if(nodes_.begin(), nodes_.end(), [](const auto& entry) { return entry.second.object.has_gpus; });
  return with_gpus > 0 ? with_gpus : nodes_.size();
}

void NodeTracker::plan_breaker(const Now& now, Writes& writes) {
  struct Count {
    double all = 0;
    double lately = 0;
  };
  std::map<Scope, Count> failing;
  const auto count = [&](const Scope& scope, SteadyTime since) {
    ++failing[scope].all;
    if (now.steady - since < kAtOnceSeconds) ++failing[scope].lately;
  };
  for (auto& [name, node] : nodes_) {
    std::erase_if(node.claims, [&](const auto& claim) { return now.steady - claim.second.renewed > kClaimSeconds; });
    if (node.inherited_at && now.steady - *node.inherited_at > kClaimSeconds) node.inherited_at.reset();
    for (const auto& [check, since] : node.failing_since) count({check, ""}, since);
    for (const auto& [scope, claim] : node.claims) count(scope, claim.since);
  }

  const std::size_t fleet = fleet_size();
  const double many = std::max<double>(policy_.breaker_nodes, policy_.breaker_share * static_cast<double>(fleet));
  const auto announce = [&](const Scope& scope, bool trips) {
    const std::string where = scope.second.empty() ? "every namespace" : "namespace " + scope.second;
    const std::string message =
        trips ? fmt::format(
                    "Check {} began to fail on {} of {} nodes at once, so it only warns in {}: PODS ARE NOT BLOCKED "
                    "BY IT, and no node is tainted for it. Next: kubectl get events -n default --field-selector "
                    "involvedObject.kind=Node,source=whichrank",
                    scope.first, failing[scope].all, fleet, where)
              : fmt::format("Check {} blocks pods again in {}.", scope.first, where);
    writes.push_back(event_write(
        {install_, message + format_time(now.wall), trips ? "CheckDemoted" : "CheckRestored", message, trips}));
  };
  for (const Scope& scope : std::set(tripped_)) {
    if (failing[scope].all < many && tripped_.erase(scope) > 0) announce(scope, false);
  }
  for (const auto& [scope, nodes] : failing) {
    if (nodes.lately >= many && tripped_.insert(scope).second) announce(scope, true);
  }
}

void NodeTracker::plan_node(Node& node, bool may_taint, const Now& now, Writes& writes) {
  const NodeObject& object = node.object;
  const std::optional<NodeFault> fault = fault_of(node);
  faulty_ += fault ? 1 : 0;
  const bool is_demoted = fault && tripped_.contains({fault->check, ""});
  const bool deserves_taint = policy_.taint && fault && fault->confirmed && !is_demoted;
  const bool taint = deserves_taint && (object.tainted || tainting_.contains(object.name) || may_taint);
  if (taint) tainting_.insert(object.name);
  if (!taint) tainting_.erase(object.name);

  // A write that lost a race is planned again when the node's version changes, or after a while.
  const std::string plan = object.version + (fault ? fault->message : "") + (taint ? "+" : "-");
  if (plan == node.planned && now.steady - node.planned_at < kReplanSeconds) return;
  node.planned = plan;
  node.planned_at = now.steady;
  if (taint != object.tainted) return writes.push_back(taint_write(object, taint ? fault : std::nullopt));
  if ((fault ? fault->message : "") != object.fault_message) plan_condition(object, fault, now, writes);
}

void NodeTracker::reconcile(const Now& now, Writes& writes) {
  plan_breaker(now, writes);
  std::erase_if(tainting_, [&](const std::string& name) { return !nodes_.contains(name); });
  for (const auto& [name, node] : nodes_) {
    if (node.object.tainted) tainting_.insert(name);
  }
  const double most = std::floor(policy_.taint_share * static_cast<double>(fleet_size()) + 1e-9);
  faulty_ = 0;
  for (auto& [name, node] : nodes_) {
    node.is_agent_silent = now.steady - node.reported_at > kAgentSilence;
    // What an earlier leader wrote stands until this one has heard from the node.
    const bool is_unheard = !node.findings && (node.claims.empty() || !node.object.fault_reason.empty());
    if (is_unheard) faulty_ += node.object.fault_reason.empty() ? 0 : 1;
    if (!is_unheard) plan_node(node, static_cast<double>(tainting_.size()) < most, now, writes);
  }
}

}  // namespace whichrank::op
