#include "operator/nodes/repair_states.h"

#include <fmt/core.h>

#include <algorithm>

namespace whichrank::op {
namespace {

using jobs::NodeRecord;
using jobs::NodeState;

// A fault that returns sooner counts the earlier repairs, so that a node is not repaired for ever.
constexpr Seconds kRepairsRemembered = 24h;

class Step {
 public:
  Step(const NodeView& node, const NodeWork& work, const NodePolicy& policy, WallTime now)
      : node_(node),
        work_(work),
        policy_(policy),
        now_(std::chrono::floor<std::chrono::seconds>(now)),
        record_(node.object.record.value_or(NodeRecord())) {}

  NodeRecord next() && {
    if (!node_.is_stored) return std::move(record_);
    if (node_.object.request == "release" && record_.state != NodeState::in_service) {
      record_.repairs = 0;
      go(NodeState::released, "An administrator released it. It is not tainted for the faults that it has now.");
    } else if (node_.object.request == "acknowledge" && record_.state != NodeState::in_service) {
      go(NodeState::acknowledged, "An administrator has taken it over. It stays out of service until it is released.");
    } else {
      advance();
    }
    return std::move(record_);
  }

 private:
  void go(NodeState state, std::string note) {
    record_.state = state;
    record_.note = std::move(note);
    record_.since = now_;
    if (state != NodeState::in_service && state != NodeState::released) return;
    record_.by_check_pod = false;
    record_.failed_checks.clear();
  }

  bool is_overdue() const { return now_ - record_.since > policy_.step_time; }
  bool has_cleared() const { return node_.is_known && !node_.fault && !record_.by_check_pod; }

  void advance() {
    switch (record_.state) {
      case NodeState::in_service:
        return notice_fault();
      case NodeState::suspect:
      case NodeState::quarantined:
        return quarantine();
      case NodeState::draining:
        return drain();
      case NodeState::drained:
        if (passes_again(node_) && !record_.by_check_pod) return go(NodeState::retesting, "Its agent passes it again.");
        if (policy_.repairs())
          go(NodeState::in_repair, fmt::format("Repair {} of at most {}.", ++record_.repairs, policy_.most_repairs));
        return;
      case NodeState::in_repair:
        if (work_.repair == TaskState::succeeded) return go(NodeState::retesting, "The repair has finished.");
        if (work_.repair == TaskState::failed) return try_again("The repair failed.");
        if (is_overdue()) try_again("The repair did not finish in time.");
        return;
      case NodeState::retesting:
        return retest();
      case NodeState::released:
        if (has_cleared()) return go(NodeState::in_service, "It was released.");
        return notice_fault_since_release();
      case NodeState::needs_person:
      case NodeState::acknowledged:
        return;
    }
  }

  void notice_fault() {
    const bool check_failed = work_.check == TaskState::failed;
    if (!node_.fault && !check_failed) return;
    record_ = {.check = check_failed ? "preflight" : node_.fault->check,
               .began = now_,
               .repairs = now_ - record_.since < kRepairsRemembered ? record_.repairs : 0,
               .by_check_pod = check_failed,
               .failed_checks = work_.failed_checks};
    go(NodeState::suspect, check_failed ? work_.check_message : node_.fault->message);
  }

  // A release accepts the faults that the node had then, and no later one.
  void notice_fault_since_release() {
    for (const auto& [check, fault] : node_.object.health.faults) {
      if (fault.since <= record_.since) continue;
      record_ = {.check = check, .began = now_};
      return go(NodeState::suspect, fault.message);
    }
  }

  void quarantine() {
    if (has_cleared()) return go(NodeState::in_service, "The fault has cleared.");
    const NodeState state = node_.object.is_tainted() ? NodeState::quarantined : NodeState::suspect;
    const std::string note = node_.fault ? node_.fault->message : record_.note;
    if (state != record_.state) return go(state, note);
    const bool is_due = state == NodeState::quarantined && policy_.drain && now_ - record_.since >= policy_.settle_time;
    if (!node_.withheld.empty() && (is_due || state == NodeState::suspect)) {
      record_.note = node_.withheld;
    } else if (!is_due || (!node_.object.health.agent_fails() && !record_.by_check_pod)) {
      return;
    } else if (policy_.repairs() && record_.repairs >= policy_.most_repairs) {
      go(NodeState::needs_person, fmt::format("It failed again after {} repairs. {}", record_.repairs, note));
    } else {
      go(NodeState::draining, note);
    }
  }

  void drain() {
    if (passes_again(node_) && !record_.by_check_pod) {
      // Pods that are still there may hold the GPUs that a re-test needs, so the node returns as a quarantined one
      // would.
      return work_.is_drained ? go(NodeState::retesting, "Its agent passes it again.")
                              : go(NodeState::in_service, "The fault has cleared.");
    }
    if (work_.is_drained) return go(NodeState::drained, "Its pods have left.");
    if (work_.spared_pods.empty()) {
      if (is_overdue())
        go(NodeState::needs_person, "Some pods could not be evicted; a disruption budget may forbid it.");
      return;
    }
    const std::string note = fmt::format(
        "It is not repaired while {} run, which a drain spares for having no controller or an emptyDir. Next: Delete "
        "them, or set nodes.drainBarePods or nodes.drainEmptyDirs.",
        work_.spared_pods);
    if (is_overdue()) return go(NodeState::needs_person, note);
    record_.note = note;
  }

  void retest() {
    if (work_.check == TaskState::succeeded && passes_again(node_))
      return go(NodeState::in_service, "It passed the preflight and its agent's checks.");
    if (work_.check == TaskState::failed) {
      record_.by_check_pod = true;
      for (const std::string& id : work_.failed_checks) {
        if (std::ranges::count(record_.failed_checks, id) == 0) record_.failed_checks.push_back(id);
      }
      return try_again("It failed the preflight: " + work_.check_message);
    }
    // Another repair would not give the pod a driver library that it lacks.
    if (work_.check == TaskState::unproven)
      return go(NodeState::needs_person, "The re-test did not show that it works. " + work_.check_message);
    if (is_overdue()) try_again("It did not pass in time. " + (node_.fault ? node_.fault->message : ""));
  }

  void try_again(const std::string& why) {
    go(policy_.repairs() && record_.repairs < policy_.most_repairs ? NodeState::drained : NodeState::needs_person, why);
  }

  const NodeView& node_;
  const NodeWork& work_;
  const NodePolicy& policy_;
  const WallTime now_;
  NodeRecord record_;
};

}  // namespace

bool passes_again(const NodeView& node) {
  const NodeObject& object = node.object;
  return !object.lost && object.health.faults.empty() && object.health.lacks(object.kubelet).empty() && object.record &&
         object.record->is_followed_by(object.health.heard_at);
}

NodeRecord next_record(const NodeView& node, const NodeWork& work, const NodePolicy& policy, WallTime now) {
  return Step(node, work, policy, now).next();
}

}  // namespace whichrank::op
