#pragma once

#include <map>
#include <optional>
#include <string>

#include "lib/base/json.h"

// What the API server's LimitRanger and ResourceQuota plugins will make of a pod. They judge it after the webhook.
namespace whichrank::jobs {

struct NamespaceLimits {
  Json ranges = Json::array();  // the items of all its LimitRanges
  Json quotas = Json::array();  // its ResourceQuotas
};

// What the LimitRanges ask of every container, for one resource.
struct ContainerBounds {
  Json least;  // null if there is none, or it is zero
  Json most;
  bool has_ratio = false;  // then neither the request nor the limit may be zero
  bool has_default_request = false;
  bool has_default_limit = false;

  Json clamp(Json quantity) const;
};

// By resource.
std::map<std::string, ContainerBounds> container_bounds(const NamespaceLimits& limits);

enum class QuotaRoom {
  this_pod,  // this pod must still fit
  all_pods,  // as many pods like it must fit as before, or the last pod of a job would pay for the others' sidecars
};

// Names the quota or LimitRange that would judge the pod otherwise if it had a sidecar with these `resources`.
std::optional<std::string> limit_in_the_way(const Json& pod, const Json& resources, const NamespaceLimits& limits,
                                            QuotaRoom room);

}  // namespace whichrank::jobs
