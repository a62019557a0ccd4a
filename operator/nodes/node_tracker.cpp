#include "operator/nodes/node_tracker.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/jobs/kernel_lines.h"
#include "lib/model/names.h"

namespace whichrank::op {
namespace {

constexpr Seconds kClaimSeconds = 3600s;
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
Write taint_write(const NodeObject& node, const std::optional<std::string>& check) {
  Json taints = node.other_taints;
  if (check) taints.push_back({{"key", names::kFaultTaint}, {"value", *check}, {"effect", "NoSchedule"}});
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
  node.fabric_url = report.fabric_url;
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
  for (const auto& [check, scope] : tripped()) {
    if (scope.empty() || scope == kube_namespace) checks.push_back(check);
  }
  return checks;
}

std::size_t NodeTracker::fleet_size() const {
  const auto with_gpus =
      std::count_if(nodes_.begin(), nodes_.end(), [](const auto& entry) { return entry.second.object.has_gpus; });
  return with_gpus > 0 ? with_gpus : nodes_.size();
}

std::size_t NodeTracker::reporting() const {
  return std::ranges::count_if(std::views::values(nodes_),
                               [](const Node& node) { return node.findings && !node.is_agent_silent; });
}

std::size_t NodeTracker::budget() const {
  const auto share = static_cast<std::size_t>(policy_.taint_share * static_cast<double>(fleet_size()) + 1e-9);
  return policy_.taint_share > 0 ? std::max<std::size_t>(share, 1) : 0;
}

std::vector<NodeView> NodeTracker::views(SteadyTime leading_since, const Now& now) const {
  const auto is_failing = [](const Node& node) {
    return !node.failing_since.empty() || (node.object.record && node.object.record->by_check_pod);
  };
  const auto failing = std::ranges::count_if(std::views::values(nodes_), is_failing);
  const bool many_fail =
      static_cast<double>(failing) >= std::max(2.0, policy_.breaker_share * static_cast<double>(fleet_size()));
  std::vector<NodeView> views;
  for (const Node& node : std::views::values(nodes_)) {
    const std::optional<NodeFault> fault = fault_of(node);
    if (!fault && !node.object.record && !node.object.checked_at && node.object.request.empty() &&
        policy_.idle_check_interval == 0s)
      continue;
    NodeView& view = views.emplace_back(NodeView{.object = node.object,
                                                 .fault = fault,
                                                 .agent_fails = !node.failing_since.empty(),
                                                 .withheld = node.withheld,
                                                 .is_fleet_known = now.steady - leading_since >= policy_.settle_time});
    if (node.findings) view.heard_at = now.to_wall(node.reported_at);
    if (many_fail && node.object.tainted) view.withheld = "It is not drained, because too many nodes fail at once.";
  }
  return views;
}

std::vector<protocol::Responder> NodeTracker::responders(const jobs::Pod& pod,
                                                         const std::vector<std::string>& peers_nodes) const {
  // Rendezvous hashing spreads the pods of a large job over its nodes.
  std::vector<std::tuple<bool, std::uint64_t, const Node*>> ranked;
  const std::uint64_t own = stable_hash(pod.uid);
  const auto consider = [&](const Node& node, bool is_stranger) {
    if (node.object.name == pod.state.node || node.fabric_url.empty() || node.is_agent_silent || node.object.lost ||
        node.object.tainted)
      return;
    const bool is_listed =
        is_stranger && std::ranges::any_of(ranked, [&](const auto& entry) { return std::get<2>(entry) == &node; });
    if (is_listed) return;
    ranked.emplace_back(is_stranger, (stable_hash(node.object.name) ^ own) * 0x9e3779b97f4a7c15, &node);
    std::ranges::sort(ranked);
    ranked.erase(std::unique(ranked.begin(), ranked.end()), ranked.end());
    ranked.resize(std::min<std::size_t>(ranked.size(), 2));
  };
  for (const std::string& name : peers_nodes) {
    if (const auto found = nodes_.find(name); found != nodes_.end()) consider(found->second, false);
  }
  if (ranked.size() < 2) {
    for (const Node& node : std::views::values(nodes_)) consider(node, true);
  }
  std::vector<protocol::Responder> responders;
  responders.reserve(ranked.size());
  for (const auto& [is_stranger, weight, node] : ranked) responders.push_back({node->object.name, node->fabric_url});
  return responders;
}

LinkTest NodeTracker::test_link(const std::string& node, const std::string& other) const {
  const auto url_of = [&](const std::string& name) { return nodes_.contains(name) ? nodes_.at(name).fabric_url : ""; };
  if (!test_urls_ || node == other || url_of(node).empty() || url_of(other).empty())
    return std::vector<fabric::Measurement>();
  return test_urls_(url_of(node), url_of(other));
}

void NodeTracker::plan_node(Node& node, bool may_taint, const Now& now, Writes& writes) {
  const NodeObject& object = node.object;
  const std::optional<NodeFault> fault = fault_of(node);
  faulty_ += fault ? 1 : 0;
  const jobs::NodeRecord record = object.record.value_or(jobs::NodeRecord());
  const bool is_demoted = fault && tripped().contains({fault->check, ""});
  const bool is_exempt =
      !policy_.taint || record.state == jobs::NodeState::released || (has_gpu_nodes_ && !object.has_gpus);
  const bool deserves_taint = !is_exempt && (record.holds_node() || (fault && fault->confirmed));
  const bool taint = deserves_taint && (record.holds_node() || !is_demoted) &&
                     (object.tainted || tainting_.contains(object.name) || may_taint);
  node.withheld.clear();
  if (deserves_taint && !taint) {
    node.withheld = is_demoted ? "It is not tainted, because this check fails on too many nodes at once."
                               : "It is not tainted, because as many nodes are as nodes.maxTaintedPercent allows.";
  }
  if (taint) tainting_.insert(object.name);
  if (!taint) tainting_.erase(object.name);

  // A write that lost a race is planned again when the node's version changes, or after a while.
  const std::string plan = object.version + (fault ? fault->message : "") + (taint ? "+" : "-");
  if (plan == node.planned && now.steady - node.planned_at < kReplanSeconds) return;
  node.planned = plan;
  node.planned_at = now.steady;
  if (taint != object.tainted)
    return writes.push_back(
        taint_write(object, taint ? std::optional(fault ? fault->check : record.check) : std::nullopt));
  if ((fault ? fault->message : "") != object.fault_message) plan_condition(object, fault, now, writes);
}

void NodeTracker::reconcile(const Now& now, Writes& writes) {
  for (Node& node : std::views::values(nodes_)) {
    std::erase_if(node.claims, [&](const auto& claim) { return now.steady - claim.second.renewed > kClaimSeconds; });
    if (node.inherited_at && now.steady - *node.inherited_at > kClaimSeconds) node.inherited_at.reset();
  }
  has_gpu_nodes_ = std::ranges::any_of(nodes_, [](const auto& entry) { return entry.second.object.has_gpus; });
  breaker_.update(nodes_, fleet_size(), policy_, now, writes);
  std::erase_if(tainting_, [&](const std::string& name) { return !nodes_.contains(name); });
  for (const auto& [name, node] : nodes_) {
    if (node.object.tainted) tainting_.insert(name);
  }
  const std::size_t most = budget();
  faulty_ = 0;
  for (auto& [name, node] : nodes_) {
    node.is_agent_silent = now.steady - node.reported_at > kAgentSilence;
    // What an earlier leader wrote stands until this one has heard from the node.
    const bool is_unheard = !node.findings && (node.claims.empty() || !node.object.fault_reason.empty());
    if (is_unheard) faulty_ += node.object.fault_reason.empty() ? 0 : 1;
    if (!is_unheard) plan_node(node, tainting_.size() < most, now, writes);
  }
}

}  // namespace whichrank::op
