#include "lib/jobs/sidecar_resources.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "lib/jobs/container.h"
#include "lib/jobs/resources.h"

namespace whichrank::jobs {
namespace {

// Room for the kubelet's five log files of 10 MiB. A container over its limit gets the whole pod evicted.
constexpr const char* kEphemeralStorage = "64Mi";

double amount(const Json& quantity) { return parse_quantity(quantity).value_or(0); }

bool has_pod_level_resources(const Json& pod) { return !json_object(pod, {"spec", "resources"}).empty(); }

// Whether the QoS class is Guaranteed, and would not be with one container that asks for nothing.
bool is_guaranteed_by_containers(const Json& pod) {
  if (has_pod_level_resources(pod)) return false;
  for (const char* list : {"initContainers", "containers"}) {
    for (const Json& container : json_array(pod, {"spec", list})) {
      for (const char* resource : {"cpu", "memory"}) {
        const double limit = amount(json_at(container, {"resources", "limits", resource}));
        const Json& request = json_at(container, {"resources", "requests", resource});
        if (limit == 0 || (!request.is_null() && amount(request) != limit)) return false;
      }
    }
  }
  return true;
}

// Kueue counts a job by its template, and KAI takes a sidecar for an ordinary init container. Both would fill a node
// with pods that it then cannot hold.
std::string scheduler_blind_to_sidecars(const Json& pod) {
  std::string scheduler = json_string(pod, {"spec", "schedulerName"});
  if (scheduler.starts_with("kai-") || scheduler.starts_with("runai-")) return scheduler;
  for (const char* part : {"labels", "annotations"}) {
    for (const auto& entry : json_object(pod, {"metadata", part}).items()) {
      if (entry.key().starts_with("kueue.x-k8s.io/")) return "Kueue";
    }
  }
  return "";
}

// The static CPU manager would pin a whole number of CPUs, and with full-pcpus-only reject the pod over an odd one.
Json unpinned(const Json& cpu, const ContainerBounds& bounds) {
  const double count = amount(cpu);
  return count == std::floor(count) ? bounds.clamp(fmt::format("{:.0f}m", count * 1000 + 1)) : cpu;
}

// What a policy may demand of the sidecar as one resource's `side`, "requests" or "limits": something, because all of
// the pod's own containers have it, but no more than `main` has. Null if it may be zero.
Json policed_amount(const Json& pod, const Json& main, const char* side, const std::string& resource,
                    const Json& wanted) {
  const auto own = [&](const Json& container) { return json_at(container, {"resources", side, resource}); };
  if (!all_containers(pod, [&](const Json& container) { return amount(own(container)) > 0; })) return {};
  return amount(own(main)) < amount(wanted) ? own(main) : wanted;
}

enum class Limits { as_wanted, only_if_required };

// A resource is named wherever `main` names it, as a quota may demand, and wherever a LimitRange would else fill it in.
Result<Json> resources_with(Limits choice, const Json& pod, const Json& main, const Json& wanted,
                            const NamespaceLimits& limits) {
  const bool guaranteed = is_guaranteed_by_containers(pod);
  std::map<std::string, ContainerBounds> all_bounds = container_bounds(limits);
  for (const char* resource : {"cpu", "memory"}) all_bounds.try_emplace(resource);
  if (limits.policed.resources) all_bounds.try_emplace("ephemeral-storage");

  Json resources = Json::object();
  for (const auto& [resource, bounds] : all_bounds) {
    const Json& jobs_limit = json_at(main, {"resources", "limits", resource});
    const bool names_limit = bounds.has_default_limit || !jobs_limit.is_null();
    const bool names_request =
        names_limit || bounds.has_default_request || !json_at(main, {"resources", "requests", resource}).is_null();
    if (!names_request) continue;

    const bool is_compute = resource == "cpu" || resource == "memory";
    const bool is_usable = is_compute || resource == "ephemeral-storage";
    const bool must_be_equal = (guaranteed && is_compute) || bounds.has_ratio;
    const bool must_have_some = must_be_equal || !bounds.least.is_null();
    if (must_have_some && !is_usable) return Error{fmt::format("a LimitRange would make it take some {}", resource)};

    const Json size = is_compute ? json_at(wanted, {resource}) : Json(kEphemeralStorage);
    const bool is_policed = limits.policed.resources && is_usable;
    const Json policed_limit = is_policed ? policed_amount(pod, main, "limits", resource, size) : Json();
    const Json policed_request = is_policed ? policed_amount(pod, main, "requests", resource, size) : Json();
    Json limit = "0";
    if (!policed_limit.is_null()) {
      limit = bounds.clamp(policed_limit);
    } else if (must_have_some || (!policed_request.is_null() && names_limit) ||
               (choice == Limits::as_wanted && is_compute && amount(jobs_limit) > 0)) {
      limit = bounds.clamp(size);
    }
    if (resource == "cpu" && guaranteed) limit = unpinned(limit, bounds);
    if (resource == "memory" && amount(limit) > 0 && amount(limit) < kLeastSidecarMemory) {
      return Error{"a LimitRange or an admission policy allows it too little memory"};
    }
    if (resource == "ephemeral-storage" && !policed_limit.is_null() && amount(limit) < amount(size)) {
      return Error{"an admission policy may allow it too little ephemeral storage"};
    }
    const Json least_request = bounds.clamp(policed_request.is_null() ? Json("0") : policed_request);
    resources["requests"][resource] = must_be_equal ? limit : least_request;
    if (names_limit) resources["limits"][resource] = std::move(limit);
  }
  return resources;
}

// Why the pod could fare differently with these resources beside its own.
std::optional<std::string> objection_to(const Json& resources, const Json& pod, const SidecarSize& size,
                                        const NamespaceLimits& limits) {
  const Json& requests = json_object(resources, {"requests"});
  if (std::any_of(requests.begin(), requests.end(), [](const Json& quantity) { return amount(quantity) > 0; })) {
    if (has_pod_level_resources(pod)) return "its requests might not fit within the pod's own";
    if (size.add_requests == AddRequests::never) return "it would add to the pod's requests";
    const std::string scheduler = scheduler_blind_to_sidecars(pod);
    if (!scheduler.empty() && size.add_requests != AddRequests::always) {
      return scheduler + " would not count its requests";
    }
  }
  const QuotaRoom room = size.add_requests == AddRequests::always ? QuotaRoom::this_pod : QuotaRoom::all_pods;
  if (const auto limit = limit_in_the_way(pod, resources, limits, room)) return *limit + " has no room to spare for it";
  return std::nullopt;
}

}  // namespace

Result<Json> sidecar_resources(const Json& pod, const Json& main, const SidecarSize& size,
                               const NamespaceLimits& limits) {
  // Limits that it can do without are not worth any share of a quota, and pod-level ones cover it already.
  const auto counts_limits = [](const Json& quota) {
    return !json_at(quota, {"spec", "hard", "limits.cpu"}).is_null() ||
           !json_at(quota, {"spec", "hard", "limits.memory"}).is_null();
  };
  if (!has_pod_level_resources(pod) && std::none_of(limits.quotas.begin(), limits.quotas.end(), counts_limits)) {
    Result<Json> limited = resources_with(Limits::as_wanted, pod, main, size.wanted, limits);
    if (limited && !objection_to(*limited, pod, size, limits)) return limited;
  }
  Result<Json> least = resources_with(Limits::only_if_required, pod, main, size.wanted, limits);
  if (!least) return least;
  if (const auto objection = objection_to(*least, pod, size, limits)) return Error{*objection};
  return least;
}

}  // namespace whichrank::jobs
