#include "lib/jobs/namespace_limits.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "lib/jobs/resources.h"

namespace whichrank::jobs {
namespace {

// By a quota's name for each, such as "requests.cpu". In thousandths, so that sums are exact.
using Demand = std::map<std::string, double>;

constexpr double kOne = 1000;
constexpr double kUnlimited = std::numeric_limits<double>::infinity();

double thousandths(const Json& quantity) { return std::round(parse_quantity(quantity).value_or(0) * kOne); }

void add(Demand& demand, const Json& resources) {
  for (const std::string side : {"requests", "limits"}) {
    for (const auto& [resource, quantity] : json_object(resources, {side}).items()) {
      demand[std::string(side).append(".").append(resource)] += thousandths(quantity);
    }
  }
}

// The larger of what runs together, and of any init container with the sidecars before it.
Demand demand_of(const Json& pod, const Json& last_sidecar) {
  Demand running;
  Demand peak;
  const auto reach = [&](const Demand& demand) {
    for (const auto& [name, amount] : demand) peak[name] = std::max(peak[name], amount);
  };
  for (const Json& container : json_array(pod, {"spec", "initContainers"})) {
    Demand starting = running;
    add(starting, json_at(container, {"resources"}));
    reach(starting);
    if (json_string(container, {"restartPolicy"}) == "Always") running = std::move(starting);
  }
  for (const Json& container : json_array(pod, {"spec", "containers"})) add(running, json_at(container, {"resources"}));
  add(running, last_sidecar);
  reach(running);

  for (const auto& [resource, quantity] : json_object(pod, {"spec", "overhead"}).items()) {
    peak["requests." + resource] += thousandths(quantity);
    if (peak.contains("limits." + resource)) peak["limits." + resource] += thousandths(quantity);
  }
  peak["pods"] = peak["count/pods"] = kOne;
  return peak;
}

double amount_of(const Demand& demand, const std::string& name) {
  const auto found = demand.find(name);
  return found == demand.end() ? 0 : found->second;
}

// How many pods with this demand fit beside `used`.
double pods_that_fit(const Demand& demand, const Json& quota, const Json& used) {
  double pods = kUnlimited;
  for (const auto& [name, hard] : json_object(quota, {"spec", "hard"}).items()) {
    const double each = amount_of(demand, demand.contains(name) ? name : "requests." + name);
    const double left = std::max(thousandths(hard) - thousandths(json_at(used, {name})), 0.0);
    if (each > 0) pods = std::min(pods, std::floor(left / each));
  }
  return pods;
}

// A quota that looks full may have been freed a moment ago, so then it is judged as if it were empty.
Json usage_of(const Json& quota, const Demand& demand) {
  const Json& used = json_at(quota, {"status", "used"});
  return pods_that_fit(demand, quota, used) > 0 ? used : Json();
}

bool has_scope(const Json& quota) {
  return !json_array(quota, {"spec", "scopes"}).empty() || !json_at(quota, {"spec", "scopeSelector"}).is_null();
}

bool satisfies(const Demand& demand, const Json& range) {
  const auto request = [&](const std::string& resource) { return amount_of(demand, "requests." + resource); };
  const auto limit = [&](const std::string& resource) { return amount_of(demand, "limits." + resource); };
  for (const auto& [resource, least] : json_object(range, {"min"}).items()) {
    if (request(resource) < thousandths(least)) return false;
    if (demand.contains("limits." + resource) && limit(resource) < thousandths(least)) return false;
  }
  for (const auto& [resource, most] : json_object(range, {"max"}).items()) {
    if (std::max(request(resource), limit(resource)) > thousandths(most)) return false;
  }
  for (const auto& [resource, ratio] : json_object(range, {"maxLimitRequestRatio"}).items()) {
    if (request(resource) == 0 || limit(resource) == 0) return false;
    if (limit(resource) / request(resource) * kOne > thousandths(ratio)) return false;
  }
  return true;
}

}  // namespace

Json ContainerBounds::clamp(Json quantity) const {
  if (!least.is_null() && thousandths(least) > thousandths(quantity)) return least;
  if (!most.is_null() && thousandths(most) < thousandths(quantity)) return most;
  return quantity;
}

std::map<std::string, ContainerBounds> container_bounds(const NamespaceLimits& limits) {
  std::map<std::string, ContainerBounds> bounds;
  for (const Json& range : limits.ranges) {
    if (json_string(range, {"type"}) != "Container") continue;
    for (const auto& [resource, least] : json_object(range, {"min"}).items()) {
      if (thousandths(least) > thousandths(bounds[resource].least)) bounds[resource].least = least;
    }
    for (const auto& [resource, most] : json_object(range, {"max"}).items()) {
      Json& known = bounds[resource].most;
      if (known.is_null() || thousandths(most) < thousandths(known)) known = most;
    }
    for (const auto& entry : json_object(range, {"maxLimitRequestRatio"}).items()) bounds[entry.key()].has_ratio = true;
    for (const auto& entry : json_object(range, {"default"}).items()) bounds[entry.key()].has_default_limit = true;
    for (const auto& entry : json_object(range, {"defaultRequest"}).items()) {
      bounds[entry.key()].has_default_request = true;
    }
  }
  return bounds;
}

std::optional<std::string> limit_in_the_way(const Json& pod, const Json& resources, const NamespaceLimits& limits,
                                            QuotaRoom room) {
  if (limits.ranges.empty() && limits.quotas.empty()) return std::nullopt;
  const Demand without = demand_of(pod, Json());
  const Demand with = demand_of(pod, resources);
  for (const Json& range : limits.ranges) {
    if (json_string(range, {"type"}) != "Pod") continue;
    if (satisfies(without, range) != satisfies(with, range)) return "the LimitRange for pods";
  }

  // A quota with a scope may not be this pod's, so it cannot vouch that few more pods will come.
  double most_pods = room == QuotaRoom::this_pod ? 1 : kUnlimited;
  for (const Json& quota : limits.quotas) {
    if (!has_scope(quota)) most_pods = std::min(most_pods, pods_that_fit(without, quota, usage_of(quota, without)));
  }
  for (const Json& quota : limits.quotas) {
    const Json used = usage_of(quota, without);
    const double wanted = std::min(most_pods, pods_that_fit(without, quota, used));
    const double possible = pods_that_fit(with, quota, used);
    if (possible < wanted) return "quota " + json_string(quota, {"metadata", "name"});
  }
  return std::nullopt;
}

}  // namespace whichrank::jobs
