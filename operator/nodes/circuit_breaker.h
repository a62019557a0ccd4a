#pragma once

#include <set>

#include "operator/nodes/node.h"
#include "operator/publish/write.h"
#include "operator/settings.h"

namespace whichrank::op {

// A check that begins to fail on many nodes at once is the likelier culprit, so it only warns.
class CircuitBreaker {
 public:
  // A check and a namespace. Agents' evidence trips the breaker for all, which is the empty namespace; a tenant's
  // trips it for that tenant alone, so that nobody can switch off another's protection.
  using Scope = std::pair<std::string, std::string>;

  // `install` is the object on which its Events go.
  explicit CircuitBreaker(kube::ObjectRef install) : install_(std::move(install)) {}

  void update(const std::map<std::string, Node>& nodes, std::size_t fleet, const NodePolicy& policy, const Now& now,
              Writes& writes);

  const std::set<Scope>& tripped() const { return tripped_; }

 private:
  const kube::ObjectRef install_;
  std::set<Scope> tripped_;
};

}  // namespace whichrank::op
