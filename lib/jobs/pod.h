#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "lib/jobs/job.h"
#include "lib/model/peer.h"
#include "lib/model/pod_state.h"

namespace whichrank::jobs {

// The little of a pod's object that the operator keeps.
struct Pod {
  std::string uid;
  WallTime created;
  JobRef job;
  Peer peer;
  PodState state;
  bool deleting = false;
  bool work_ended = false;  // every container of the job's own has ended
  std::optional<Seconds> alarm_seconds;
  std::string on_stall;

  std::optional<int> preflight_exit;
  std::string preflight_message;
  std::optional<WallTime> sidecar_running_since;
  std::string sidecar_message;

  // What whichrank has written on it.
  std::string verdict_label;
  std::uint64_t diagnosis_hash = 0;
  std::uint64_t preflight_hash = 0;
  bool preflight_reported = false;
  std::string fault_condition;
  bool unreported_label = false;
};

Pod pod_of(const Json& object);

// Whether the fate is a failure by itself. A pod that is deleted or waits for a node only explains its peers'.
bool is_failure(PodOutcome outcome);

}  // namespace whichrank::jobs
