#include "operator/nodes/circuit_breaker.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <ranges>

namespace whichrank::op {
namespace {

constexpr Seconds kAtOnceSeconds = 600s;

// Calls `visit(scope, failure)` for each fault and claim that counts towards a breaker.
template <typename Nodes, typename Visit>
void for_each_failure(Nodes& nodes, const Visit& visit) {
  for (auto& node : std::views::values(nodes)) {
    for (auto& [check, fault] : node.health.faults) {
      if (fault.by_agent) visit(CheckScope{check, ""}, fault);
    }
    for (auto& [scope, claim] : node.health.claims) visit(scope, claim);
  }
}

bool began_at_once(std::vector<WallTime> times, std::size_t many) {
  std::ranges::sort(times);
  for (std::size_t last = many - 1; last < times.size(); ++last) {
    if (times[last] - times[last + 1 - many] < kAtOnceSeconds) return true;
  }
  return false;
}

}  // namespace

void CircuitBreaker::follow(const std::map<std::string, Node>& nodes) {
  tripped_.clear();
  for_each_failure(nodes, [&](const CheckScope& scope, const auto& failure) {
    if (failure.demoted) tripped_.insert(scope);
  });
}

void CircuitBreaker::update(std::map<std::string, Node>& nodes, std::size_t fleet, const NodePolicy& policy,
                            const Now& now, Writes& writes) {
  std::map<CheckScope, std::vector<WallTime>> began;
  for_each_failure(nodes, [&](const CheckScope& scope, const auto& failure) {
    began[scope].push_back(failure.since);
    if (failure.demoted) tripped_.insert(scope);
  });

  const double share = std::ceil(policy.breaker_share * static_cast<double>(fleet) - 1e-9);
  const auto many = static_cast<std::size_t>(std::max({1.0, share, static_cast<double>(policy.breaker_nodes)}));
  const auto announce = [&](const CheckScope& scope, bool trips) {
    const std::string where = scope.second.empty() ? "every namespace" : "namespace " + scope.second;
    const std::string message =
        trips ? fmt::format(
                    "Check {} began to fail on {} of {} nodes at once, so it only warns in {}: PODS ARE NOT BLOCKED "
                    "BY IT, and no node is tainted for it. Next: kubectl get events -n default --field-selector "
                    "involvedObject.kind=Node,source=whichrank",
                    scope.first, began[scope].size(), fleet, where)
              : fmt::format("Check {} blocks pods again in {}.", scope.first, where);
    writes.push_back(event_write(
        {install_, message + format_time(now.wall), trips ? "CheckDemoted" : "CheckRestored", message, trips}));
  };
  for (const CheckScope& scope : std::set(tripped_)) {
    if (began[scope].size() < many && tripped_.erase(scope) > 0) announce(scope, false);
  }
  for (const auto& [scope, times] : began) {
    if (!tripped_.contains(scope) && began_at_once(times, many) && tripped_.insert(scope).second) announce(scope, true);
  }
  for_each_failure(nodes, [&](const CheckScope& scope, auto& failure) { failure.demoted = tripped_.contains(scope); });
}

}  // namespace whichrank::op
