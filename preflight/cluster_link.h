#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "lib/base/clock.h"
#include "lib/fabric/link.h"
#include "lib/model/finding.h"
#include "lib/model/node_facts.h"
#include "lib/protocol/peers.h"

namespace whichrank::preflight {

// For the agent and the operator together.
Seconds network_budget();

// Once a link has failed, finding out whose fault that is matters more than a quick start.
inline constexpr Seconds kFabricFaultPatience = 10s;

struct ClusterView {
  std::optional<PeerGroup> peers;
  std::optional<NodeFacts> node;
  std::vector<std::string> demoted;  // ids of the checks that the operator dropped to warn across the fleet
  std::vector<protocol::Responder> responders;
  std::string error;  // why something is missing
};

// All that the preflight says to Kubernetes, the operator and the node agent.
class ClusterLink {
 public:
  ClusterLink();
  ~ClusterLink();

  // False outside Kubernetes.
  bool configured() const;

  // `seen_here` holds the hostname, NCCL host id, boot id and profile. Blocks, within a budget of 2 s that it shares
  // with tell(). Starts threads, so fork first.
  ClusterView ask(const Peer& seen_here);

  // The operator's test between two other nodes; empty if there is none.
  std::vector<fabric::Measurement> ask_witness(const std::string& node, const std::string& other);

  void tell(const PreflightReport& report);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace whichrank::preflight
