#pragma once

#include <map>
#include <mutex>

#include "operator/publish/write.h"
#include "operator/settings.h"

namespace whichrank::op {

// What a namespace has chosen by its annotations, and the administrator allows. What is empty is the cluster's.
struct TeamChoices {
  std::string preflight_mode;
  std::optional<Seconds> alarm_seconds;
  std::string on_stall;
  std::string destination;            // a key of TeamLimits::destinations
  std::vector<std::string> refusals;  // a sentence for each annotation that is ignored
};

TeamChoices team_choices(const Json& kube_namespace, const TeamLimits& limits);

// What `stalls.end` comes to in a namespace that has made these choices.
JobPolicy::Ending ending_with(JobPolicy::Ending cluster, const TeamChoices& choices);

// Every namespace's choices. Any thread may call.
class Teams {
 public:
  explicit Teams(TeamLimits limits = {}) : limits_(std::move(limits)) {}

  void changed(const Json& kube_namespace);
  void deleted(const std::string& uid);

  // Without its refusals.
  TeamChoices of(const std::string& kube_namespace) const;
  // Posts each refusal in its namespace, and again before that Event expires.
  void report_refusals(SteadyTime now, Writes& writes);

 private:
  struct Team {
    std::string uid;
    TeamChoices choices;
    std::vector<std::string> refusals;
    std::optional<SteadyTime> reported_at;
  };

  const TeamLimits limits_;
  mutable std::mutex mutex_;
  std::map<std::string, Team> teams_;  // by namespace
};

}  // namespace whichrank::op
