#include "operator/nodes/node_tracker.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/model/exit_codes.h"
#include "lib/model/names.h"
#include "operator/nodes/node_writes.h"

namespace whichrank::op {
namespace {

constexpr Seconds kReplanSeconds = 10s;
constexpr Seconds kRespondersRemembered = 2min;  // longer than a preflight's RDMA tests take
constexpr Seconds kLongestHandover = 30s;        // the Lease's 15 s, and time for a pod's status to arrive
constexpr std::size_t kMostQueuedHealths = 16;
constexpr Seconds kLongestUnstored = 15s;
constexpr std::size_t kMostOutdatedNamed = 50;

// Whether the Node has all of the evidence that `nodes` reads.
bool shows_evidence(const Node& node) {
  const auto evidence = [](const NodeHealth& of) {
    return std::tie(of.results, of.hardware, of.boot_id, of.silent_since, of.faults, of.claims);
  };
  return evidence(node.health) == evidence(node.object.health);
}

std::set<std::string> nodes_of(const std::vector<protocol::Responder>& responders) {
  std::set<std::string> nodes;
  for (const protocol::Responder& responder : responders) nodes.insert(responder.node);
  return nodes;
}

bool can_respond(const Node& node) {
  const NodeObject& object = node.object;
  return !node.health.fabric_url.empty() && !node.health.silent_since &&
         node.health.boot_id == object.kubelet.boot_id && !object.lost && !object.is_tainted();
}

// When the node rebooted, if `after` is the first object to show that.
std::optional<WallTime> reboot_between(const NodeObject& before, const NodeObject& after) {
  const auto is_other_boot = [&](const std::string& boot_id) {
    return !boot_id.empty() && !after.kubelet.boot_id.empty() && boot_id != after.kubelet.boot_id;
  };
  if (is_other_boot(before.kubelet.boot_id)) return after.status_at;
  // This replica has just started, and the kubelet may have posted often since the reboot. A late date would accuse
  // the node of the failures of pods that came after it, so take the early one.
  if (before.kubelet.boot_id.empty() && is_other_boot(after.health.boot_id)) return after.ready_changed_at;
  return std::nullopt;
}

}  // namespace

void NodeTracker::node_changed(NodeObject object) {
  Node& node = nodes_[object.name];
  if (object.uid != node.object.uid) node = {};
  // A value that this leader did not write is an earlier leader's, which the watch has brought late.
  const bool is_foreign = object.health != node.object.health && std::ranges::count(node.queued, object.health) == 0;
  if (is_foreign) node.health = object.health;
  // Each write names a version, so those that were queued for the last one can no longer succeed.
  if (object.version != node.object.version) node.queued.clear();
  if (const std::optional<WallTime> rebooted_at = reboot_between(node.object, object)) node.rebooted_at = rebooted_at;
  node.pod_evidence.invalidate();
  node.object = std::move(object);
}

void NodeTracker::node_deleted(const std::string& uid) {
  std::erase_if(nodes_, [&](const auto& entry) { return entry.second.object.uid == uid; });
  std::erase_if(arrivals_, [&](const auto& entry) { return !nodes_.contains(entry.first); });
}

void NodeTracker::on_agent_report(const std::string& name, const protocol::NodeReport& report, const Now& now) {
  const auto found = nodes_.find(name);
  if (found == nodes_.end()) return;
  Node& node = found->second;
  node.health.add_report(report, node.object.kubelet, node.object.record.value_or(jobs::NodeRecord()), now.wall);
  node.pod_evidence.invalidate();
  node.report = {.at = now.steady, .findings = report.findings};
  for (const protocol::NodeReport::KernelLine& line : report.kernel_log) {
    node.report->kernel_log.push_back({now.wall - line.age, line.text, line.owners});
  }
}

void NodeTracker::on_preflight_report(const PodState& pod, const PreflightReport& report, const Now& now) {
  const auto found = nodes_.find(pod.node);
  if (found == nodes_.end()) return;
  Node& node = found->second;
  const std::vector<std::string> only_warning = demoted(pod.kube_namespace);
  for (const Finding& finding : report.checks) {
    if (!jobs::is_check_id(finding.id)) continue;
    const CheckScope scope{finding.id, pod.kube_namespace};
    const bool is_demoted = std::find(only_warning.begin(), only_warning.end(), finding.id) != only_warning.end();
    const bool failed = finding.status == Status::fail || (is_demoted && finding.status == Status::warn);
    if (failed && finding.fault == Fault::node) {
      node.health.add_claim(scope, pod.pod, finding, now.wall);
    } else if (finding.status == Status::pass) {
      node.health.add_pass(scope, now.wall);
    }
  }
}

void NodeTracker::pod_changed(const jobs::Pod& pod, const Now& now) {
  note_if_blocked(pod, now);
  if (pod.state.node.empty()) return;
  jobs::JobArrivals& arrivals = arrivals_[pod.state.node];
  arrivals.see(stable_hash(pod.state.kube_namespace + "/" + pod.job.kind + "/" + pod.job.name),
               pod.scheduled_at.value_or(pod.created), now.wall);
}

void NodeTracker::note_if_blocked(const jobs::Pod& pod, const Now& now) {
  const auto is_old = [&](const PodState& state) { return state.ended_at < now.wall - kLongestHandover; };
  if (pod.preflight_exit != kExitNodeFault || is_old(pod.state)) return;
  std::erase_if(lately_blocked_, [&](const auto& entry) { return is_old(entry.second.state); });
  // The message begins "CHECK failed: SUMMARY", and names no cause. A port counts only if the agent sees it dead.
  const std::string line = pod.preflight_message.substr(0, pod.preflight_message.find('\n'));
  Finding finding{.id = line.substr(0, line.find(" failed: ")), .status = Status::fail, .summary = line};
  if (finding.id == "rdma-ports") finding.confirms = {"link-fault"};
  lately_blocked_[pod.uid] = {pod.state, pod.scheduled_at.value_or(pod.created), std::move(finding)};
}

void NodeTracker::claim_for_unheard_pods(const Now& now) {
  const bool is_new_leader = now.steady - leading_since_.value_or(now.steady) < kLongestHandover;
  for (const auto& [uid, blocked] : std::exchange(lately_blocked_, {})) {
    const auto node = nodes_.find(blocked.state.node);
    if (!is_new_leader || node == nodes_.end() || blocked.state.ended_at < now.wall - kLongestHandover) continue;
    // An earlier leader may have heard this pod. Then its claim either stands, or has been cleared since.
    const jobs::NodeHealth& health = node->second.health;
    if (health.cleared_at >= blocked.scheduled_at) continue;
    if (!health.claims.contains({blocked.finding.id, blocked.state.kube_namespace}))
      on_preflight_report(blocked.state, {.checks = {blocked.finding}}, now);
  }
}

std::shared_ptr<const judge::NodeEvidence> NodeTracker::evidence_for(const jobs::Pod& pod,
                                                                     const PodState& state) const {
  const auto found = nodes_.find(state.node);
  if (found == nodes_.end()) return nullptr;
  const Node& node = found->second;
  const LiveReport* report = node.report && !node.health.silent_since ? &*node.report : nullptr;
  return node.pod_evidence.get({node.object.lost, node.rebooted_at, report}, pod, state);
}

std::vector<std::string> NodeTracker::demoted(const std::string& kube_namespace) const {
  std::vector<std::string> checks;
  for (const auto& [check, scope] : tripped()) {
    if (scope.empty() || scope == kube_namespace) checks.push_back(check);
  }
  return checks;
}

std::size_t NodeTracker::fleet_size() const {
  const auto with_gpus = std::ranges::count_if(std::views::values(nodes_), &Node::has_gpus);
  return with_gpus > 0 ? with_gpus : nodes_.size();
}

std::size_t NodeTracker::reporting() const {
  return std::ranges::count_if(std::views::values(nodes_), &Node::has_agent);
}

std::string NodeTracker::outdated(SteadyTime now) const {
  std::vector<std::string> names;
  for (const auto& [name, node] : nodes_) {
    // Its last report may have been old when this leader began, and nothing stores when that was.
    const bool is_unheard =
        node.has_agent() && !node.report && now - leading_since_.value_or(now) > jobs::kTimeToHearAgents;
    if (is_unheard || now - node.unstored_since.value_or(now) > kLongestUnstored) names.push_back(name);
  }
  return names.size() > kMostOutdatedNamed ? names::kEveryNode : join(names, ",");
}

std::size_t NodeTracker::without_agent() const {
  return std::ranges::count_if(std::views::values(nodes_), [](const Node& node) {
    return node.has_gpus() && !node.object.lost && !node.has_agent();
  });
}

std::size_t NodeTracker::budget() const {
  const auto share = static_cast<std::size_t>(policy_.taint_share * static_cast<double>(fleet_size()) + 1e-9);
  return policy_.taint_share > 0 ? std::max<std::size_t>(share, 1) : 0;
}

std::vector<NodeView> NodeTracker::views() const {
  const auto is_failing = [](const Node& node) {
    return std::ranges::any_of(std::views::values(node.health.faults), &jobs::OpenFault::by_agent) ||
           (node.object.record && node.object.record->by_check_pod);
  };
  const auto failing = std::ranges::count_if(std::views::values(nodes_), is_failing);
  const bool many_fail =
      static_cast<double>(failing) >= std::max(2.0, policy_.breaker_share * static_cast<double>(fleet_size()));
  std::vector<NodeView> views;
  for (const Node& node : std::views::values(nodes_)) {
    const std::optional<NodeFault> fault = node.fault();
    if (!fault && !node.object.record && !node.object.checked_at && node.object.request.empty() &&
        policy_.idle_check_interval == 0s)
      continue;
    NodeView& view = views.emplace_back(NodeView{.object = node.object,
                                                 .fault = fault,
                                                 .is_known = node.is_known(),
                                                 .is_stored = node.is_stored(),
                                                 .withheld = node.withheld});
    if (many_fail && node.object.is_tainted())
      view.withheld = "It is not drained, because too many nodes fail at once.";
  }
  return views;
}

std::vector<protocol::Responder> NodeTracker::responders(const jobs::Pod& pod,
                                                         const std::vector<std::string>& peers_nodes) const {
  // Rendezvous hashing spreads the pods of a large job over its nodes.
  std::vector<std::tuple<bool, std::uint64_t, const Node*>> ranked;
  const std::uint64_t own = stable_hash(pod.uid);
  const auto consider = [&](const Node& node, bool is_stranger) {
    if (node.object.name == pod.state.node || !can_respond(node)) return;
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
  for (const auto& [is_stranger, weight, node] : ranked)
    responders.push_back({node->object.name, node->health.fabric_url});
  return responders;
}

std::vector<protocol::Responder> NodeTracker::give_responders(const jobs::Pod& pod,
                                                              const std::vector<std::string>& peers_nodes,
                                                              SteadyTime now) {
  if (now - given_swept_at_ > kRespondersRemembered) {
    std::erase_if(given_, [&](const auto& entry) { return now - entry.second.at > kRespondersRemembered; });
    given_swept_at_ = now;
  }
  std::vector<protocol::Responder> chosen = responders(pod, peers_nodes);
  given_[pod.uid] = {nodes_of(chosen), now};
  return chosen;
}

bool NodeTracker::may_witness(const jobs::Pod& pod, const std::vector<std::string>& peers_nodes,
                              const std::set<std::string>& nodes) const {
  const auto given = given_.find(pod.uid);
  if (nodes.size() != 2) return false;
  return (given != given_.end() && nodes == given->second.nodes) || nodes == nodes_of(responders(pod, peers_nodes));
}

LinkTest NodeTracker::test_link(const std::string& node, const std::string& other) const {
  const auto url_of = [&](const std::string& name) {
    return nodes_.contains(name) ? nodes_.at(name).health.fabric_url : "";
  };
  if (!test_urls_ || node == other || url_of(node).empty() || url_of(other).empty())
    return std::vector<fabric::Measurement>();
  return test_urls_(url_of(node), url_of(other));
}

void NodeTracker::plan_node(Node& node, bool may_taint, const Now& now, Writes& writes) {
  const NodeObject& object = node.object;
  const std::optional<NodeFault> fault = node.fault();
  faulty_ += fault ? 1 : 0;
  node.unstored_since = shows_evidence(node) ? std::nullopt : std::optional(node.unstored_since.value_or(now.steady));
  const jobs::NodeRecord record = object.record.value_or(jobs::NodeRecord());
  const bool is_demoted = fault && tripped().contains({fault->check, ""});
  const bool is_exempt =
      !policy_.taint || record.state == jobs::NodeState::released || (has_gpu_nodes_ && !node.has_gpus());
  const bool deserves_taint = !is_exempt && (record.holds_node() || (fault && fault->confirmed));
  const bool taint = deserves_taint && (record.holds_node() || !is_demoted) &&
                     (object.is_tainted() || tainting_.contains(object.name) || may_taint);
  node.withheld.clear();
  if (deserves_taint && !taint) {
    node.withheld = is_demoted ? "It is not tainted, because this check fails on too many nodes at once."
                               : "It is not tainted, because as many nodes are as nodes.maxTaintedPercent allows.";
  }
  if (taint) tainting_.insert(object.name);
  if (!taint) tainting_.erase(object.name);

  // A write that lost a race is planned again when the node's version changes, or after a while.
  const std::string plan = object.version + (fault ? fault->message : "") + (taint ? "+" : "-");
  const bool is_queued = node.queued.empty() ? node.is_stored() : node.queued.back() == node.health;
  if (is_queued && plan == node.planned && now.steady - node.planned_at < kReplanSeconds) return;
  node.planned = plan;
  node.planned_at = now.steady;
  if (!is_queued) node.queued.push_back(node.health);
  if (node.queued.size() > kMostQueuedHealths) node.queued.erase(node.queued.begin());
  plan_node_write(node, taint ? std::optional(fault ? fault->check : record.check) : std::nullopt, now, writes);
}

void NodeTracker::advance(Node& node, const Now& now) const {
  const jobs::NodeRecord record = node.object.record.value_or(jobs::NodeRecord());
  if (node.object.request == "release" || record.state == jobs::NodeState::released)
    node.health.accept(node.object.kubelet);
  if (!node.is_known()) return;
  node.health.advance(node.object.kubelet, record, now.wall);
  if (const auto arrivals = arrivals_.find(node.object.name); arrivals != arrivals_.end())
    arrivals->second.count_into(node.health.jobs_run, now.wall);
  // The time of each report is not stored, since that would be a write for each. So a new leader starts this clock
  // anew.
  const SteadyTime heard_at = node.report ? node.report->at : leading_since_.value_or(now.steady);
  if (node.health.silent_since || now.steady - heard_at <= jobs::kAgentSilence) return;
  node.health.silent_since = std::chrono::floor<std::chrono::seconds>(now.to_wall(heard_at));
  node.pod_evidence.invalidate();
}

void NodeTracker::reconcile(const Now& now, Writes& writes) {
  if (!leading_since_) leading_since_ = now.steady;
  claim_for_unheard_pods(now);
  for (Node& node : std::views::values(nodes_)) advance(node, now);
  has_gpu_nodes_ = std::ranges::any_of(std::views::values(nodes_), &Node::has_gpus);
  breaker_.update(nodes_, fleet_size(), policy_, now, writes);
  std::erase_if(tainting_, [&](const std::string& name) { return !nodes_.contains(name); });
  for (const auto& [name, node] : nodes_) {
    if (node.object.is_tainted()) tainting_.insert(name);
  }
  const std::size_t most = budget();
  faulty_ = 0;
  for (Node& node : std::views::values(nodes_)) {
    if (node.is_known()) {
      plan_node(node, tainting_.size() < most, now, writes);
    } else if (!node.object.fault_reason.empty()) {
      ++faulty_;
    }
  }
}

void NodeTracker::follow() {
  for (Node& node : std::views::values(nodes_)) {
    if (leading_since_ || node.report || !node.is_stored())
      node = {.object = node.object, .rebooted_at = node.rebooted_at, .health = node.object.health};
  }
  leading_since_.reset();
  tainting_.clear();
  faulty_ = 0;
  breaker_.follow(nodes_);
}

}  // namespace whichrank::op
