#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "lib/model/finding.h"
#include "lib/model/node_facts.h"
#include "lib/model/peer.h"

namespace whichrank::preflight {

struct ClusterView {
  std::optional<PeerGroup> peers;
  std::optional<NodeFacts> node;
  std::vector<std::string> demoted;  // ids of the checks that the operator dropped to warn across the fleet
  std::string error;                 // why something is missing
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

  void tell(const PreflightReport& report);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace whichrank::preflight
