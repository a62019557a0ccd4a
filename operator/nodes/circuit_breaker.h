#pragma once

#include <set>

#include "operator/nodes/node.h"
#include "operator/publish/write.h"
#include "operator/settings.h"

namespace whichrank::op {

// A check that begins to fail on many nodes at once is the likelier culprit, so it only warns. Agents' evidence trips
// the breaker for all namespaces. A tenant's trips it for that tenant alone, so that nobody can switch off another's
// protection. Its state is kept in the nodes' health.
class CircuitBreaker {
 public:
  // `install` is the object on which its Events go.
  explicit CircuitBreaker(kube::ObjectRef install) : install_(std::move(install)) {}

  // For a replica that does not lead: takes what the leader has stored.
  void follow(const std::map<std::string, Node>& nodes);
  void update(std::map<std::string, Node>& nodes, std::size_t fleet, const NodePolicy& policy, const Now& now,
              Writes& writes);

  const std::set<CheckScope>& tripped() const { return tripped_; }

 private:
  const kube::ObjectRef install_;
  std::set<CheckScope> tripped_;
};

}  // namespace whichrank::op
