#pragma once

#include <map>
#include <optional>
#include <string>

#include "lib/base/json.h"

// What the API server's LimitRanger, ResourceQuota and policies will make of a pod. They judge it after the webhook.
namespace whichrank::jobs {

// The parts of a pod that some admission policy may judge.
struct PolicySubjects {
  bool resources = false;
  bool security = false;
  bool probes = false;
  bool pull_policy = false;
  bool volume_sizes = false;
  bool user_id = false;

  bool operator==(const PolicySubjects&) const = default;
};

struct NamespaceLimits {
  Json ranges = Json::array();  // the items of all its LimitRanges
  Json quotas = Json::array();  // its ResourceQuotas
  PolicySubjects policed;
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
