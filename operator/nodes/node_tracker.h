#pragma once

#include <set>

#include "lib/jobs/pod.h"
#include "lib/protocol/node.h"
#include "lib/protocol/peers.h"
#include "operator/nodes/circuit_breaker.h"
#include "operator/nodes/link_tester.h"
#include "operator/nodes/repair_states.h"
#include "operator/publish/write.h"
#include "operator/settings.h"

namespace whichrank::op {

// The fleet's health: findings, conditions and taints. Every decision follows from the Node objects and the
// evidence since, so it is the same under any leader. No I/O; one thread.
class NodeTracker {
 public:
  // `install` is the object on which fleet-wide Events go.
  NodeTracker(NodePolicy policy, kube::ObjectRef install) : policy_(std::move(policy)), breaker_(std::move(install)) {}

  void node_changed(NodeObject object);
  void node_deleted(const std::string& uid);
  // A report on any other node is ignored.
  bool knows(const std::string& node) const { return nodes_.contains(node); }
  void on_agent_report(const std::string& node, const protocol::NodeReport& report, const Now& now);
  void on_preflight_report(const PodState& pod, const PreflightReport& report, const Now& now);
  // On every replica. It counts the pod's job for its node.
  // A preflight's report is lost if nobody leads, so the next leader reads the pod's status instead.
  void pod_changed(const jobs::Pod& pod, const Now& now);

  // Null if there is nothing to say. The same object for as long as it says the same.
  std::shared_ptr<const judge::NodeEvidence> evidence_for(const jobs::Pod& pod, const PodState& state) const;

  // The checks that only warn, for now, in this namespace.
  std::vector<std::string> demoted(const std::string& kube_namespace) const;

  // A replica calls one of these in each round: the first if it leads. The second forgets all that was not stored.
  void reconcile(const Now& now, Writes& writes);
  void follow();

  // How many nodes may be out of service at once.
  std::size_t budget() const;
  // The nodes that NodeActions may have something to do for.
  std::vector<NodeView> views() const;

  // Two other nodes to answer a pod's RDMA test, for choice among those of its peers.
  std::vector<protocol::Responder> responders(const jobs::Pod& pod, const std::vector<std::string>& peers_nodes) const;
  // The same, and remembers them for may_witness().
  std::vector<protocol::Responder> give_responders(const jobs::Pod& pod, const std::vector<std::string>& peers_nodes,
                                                   SteadyTime now);
  // Whether these are the pod's responders: those that this replica gave it, or that any would give it now.
  bool may_witness(const jobs::Pod& pod, const std::vector<std::string>& peers_nodes,
                   const std::set<std::string>& nodes) const;
  using TestUrls = std::function<LinkTest(const std::string&, const std::string&)>;
  void set_link_tester(TestUrls test) { test_urls_ = std::move(test); }
  LinkTest test_link(const std::string& node, const std::string& other) const;

  const std::set<CheckScope>& tripped() const { return breaker_.tripped(); }
  std::size_t faulty() const { return faulty_; }
  // The value of names::kOutdatedNodesAnnotation, or "". It needs no write to a Node, which may be what fails.
  std::string outdated(SteadyTime now) const;
  // The nodes whose agent has reported, and has not fallen silent since.
  std::size_t reporting() const;
  // The nodes with GPUs whose kubelet reports, and whose agent does not.
  std::size_t without_agent() const;

 private:
  struct GivenResponders {
    std::set<std::string> nodes;
    SteadyTime at;
  };

  struct BlockedPod {
    PodState state;
    WallTime scheduled_at;
    Finding finding;
  };

  std::size_t fleet_size() const;
  void note_if_blocked(const jobs::Pod& pod, const Now& now);
  void claim_for_unheard_pods(const Now& now);
  void advance(Node& node, const Now& now) const;
  void plan_node(Node& node, bool may_taint, const Now& now, Writes& writes);

  const NodePolicy policy_;
  CircuitBreaker breaker_;
  TestUrls test_urls_;
  std::map<std::string, Node> nodes_;
  std::map<std::string, jobs::JobArrivals> arrivals_;  // by node; its pods may be listed before it is
  std::map<std::string, BlockedPod> lately_blocked_;   // by pod UID
  std::map<std::string, GivenResponders> given_;       // by pod UID
  SteadyTime given_swept_at_;

  std::optional<SteadyTime> leading_since_;
  bool has_gpu_nodes_ = false;
  std::set<std::string> tainting_;  // queued, and perhaps not yet seen on the node
  std::size_t faulty_ = 0;
};

}  // namespace whichrank::op
