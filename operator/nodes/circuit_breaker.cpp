#include "operator/nodes/circuit_breaker.h"

#include <fmt/core.h>

namespace whichrank::op {
namespace {

constexpr Seconds kAtOnceSeconds = 600s;

}  // namespace

void CircuitBreaker::update(const std::map<std::string, Node>& nodes, std::size_t fleet, const NodePolicy& policy,
                            const Now& now, Writes& writes) {
  struct Count {
    double all = 0;
    double lately = 0;
  };
  std::map<Scope, Count> failing;
  const auto count = [&](const Scope& scope, SteadyTime since) {
    ++failing[scope].all;
    if (now.steady - since < kAtOnceSeconds) ++failing[scope].lately;
  };
  for (const auto& [name, node] : nodes) {
    for (const auto& [check, since] : node.failing_since) count({check, ""}, since);
    for (const auto& [scope, claim] : node.claims) count(scope, claim.since);
  }

  const double many = std::max<double>(policy.breaker_nodes, policy.breaker_share * static_cast<double>(fleet));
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
  for (const auto& [scope, counted] : failing) {
    if (counted.lately >= many && tripped_.insert(scope).second) announce(scope, true);
  }
}

}  // namespace whichrank::op
