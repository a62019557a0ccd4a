#pragma once

#include <set>

#include "lib/jobs/pod.h"
#include "lib/protocol/node.h"
#include "operator/nodes/node.h"
#include "operator/publish/write.h"
#include "operator/settings.h"

namespace whichrank::op {

// The fleet's health: conditions, taints, and the breaker for a check that fails everywhere. No I/O; one thread.
class NodeTracker {
 public:
  // `install` is the object on which fleet-wide Events go.
  NodeTracker(NodePolicy policy, kube::ObjectRef install) : policy_(policy), install_(std::move(install)) {}

  void node_changed(NodeObject object);
  void node_deleted(const std::string& uid);
  void on_agent_report(const std::string& node, const protocol::NodeReport& report, const Now& now);
  void on_preflight_report(const PodState& pod, const PreflightReport& report, const Now& now);

  bool is_lost(const std::string& node) const;
  void add_facts(const jobs::Pod& pod, PodState& state) const;

  // The checks that only warn, for now, in this namespace.
  std::vector<std::string> demoted(const std::string& kube_namespace) const;

  void reconcile(const Now& now, Writes& writes);

  // A check and a namespace. Agents' evidence trips the breaker for all, which is the empty namespace; a tenant's
  // trips it for that tenant alone, so that nobody can switch off another's protection.
  using Scope = std::pair<std::string, std::string>;
  const std::set<Scope>& tripped() const { return tripped_; }
  std::size_t faulty() const { return faulty_; }

 private:
  std::size_t fleet_size() const;
  void plan_breaker(const Now& now, Writes& writes);
  void plan_node(Node& node, bool may_taint, const Now& now, Writes& writes);

  const NodePolicy policy_;
  const kube::ObjectRef install_;
  std::map<std::string, Node> nodes_;
  std::set<Scope> tripped_;
  std::set<std::string> tainting_;  // queued, and perhaps not yet seen on the node
  std::size_t faulty_ = 0;
};

}  // namespace whichrank::op
