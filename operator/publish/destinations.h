#pragma once

#include <map>

#include "operator/publish/notifier.h"
#include "operator/teams.h"

namespace whichrank::op {

// The cluster's webhook and the teams'. Their URLs come from the environment, so a tenant only ever picks a name. Each
// has its own queue and thread, and waits for no other.
class Destinations {
 public:
  Destinations(const TeamLimits& limits, const Teams& teams, http::Metrics& metrics, double interval = 1);

  // To the cluster's webhook, and to the one that the Diagnosis's namespace has chosen.
  void send(const Json& diagnosis_object);

 private:
  const Teams& teams_;
  Notifier cluster_;
  std::map<std::string, Notifier> named_;
};

}  // namespace whichrank::op
