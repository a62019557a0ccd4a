#pragma once

#include <array>
#include <map>

#include "lib/jobs/pending.h"

namespace whichrank::jobs {

// The reasons of the Events in which Kubernetes' and Kubeflow's controllers say that a pod was not created.
inline constexpr std::array kRefusalReasons = {"FailedCreate", "FailedCreatePod"};

// Empty for any other Event.
std::optional<Refusal> refusal_of(const Json& event);

// The refusals in a set of Events (core v1), by the controller that met them.
class Refusals {
 public:
  // Both take any Event, as often as it changes.
  void see(const Json& event);
  void forget(const Json& event);

  // Those of the controllers that create these pods' peers, as one: the latest message, and the whole span of time.
  std::optional<Refusal> of(std::span<const Pod* const> gang) const;

  bool empty() const { return refusals_.empty(); }

 private:
  // By "namespace/Kind/name" of the controller, and the name of the Event.
  std::map<std::pair<std::string, std::string>, Refusal> refusals_;
};

}  // namespace whichrank::jobs
