#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>

#include "lib/jobs/job.h"
#include "lib/model/peer.h"
#include "lib/model/pod_state.h"

namespace whichrank::jobs {

// The activeDeadlineSeconds by which the operator ends a stalled pod.
inline constexpr int kEndNowDeadline = 1;

// Why a pod cannot start.
struct Pending {
  enum class Cause { scheduler, image };
  Cause cause = Cause::scheduler;
  std::string message;
};

// The little of a pod's object that the operator keeps.
struct Pod {
  std::string uid;
  WallTime created;
  JobRef job;
  Peer peer;
  PodState state;                               // with the last failure of its containers, even if they run again
  std::optional<PodState> state_since_restart;  // without that failure, where the kubelet restarts them
  bool deleting = false;
  bool work_ended = false;     // every container of the job's own has ended
  bool past_deadline = false;  // activeDeadlineSeconds has ended it, or is about to
  double gpus = 0;
  std::optional<Pending> pending;
  std::optional<WallTime> scheduled_at;
  std::optional<WallTime> up_since;  // while all of the job's own containers run
  std::optional<WallTime> ready_since;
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
  std::uint64_t unwatched_hash = 0;
};

Pod pod_of(const Json& object);

// The names of the containers that run the job: those with GPUs, or else the first. The others are helpers.
std::set<std::string> job_containers(const Json& object);

// Whether the outcome is a failure by itself. A pod that is deleted or waits for a node only explains its peers'.
bool is_failure(PodOutcome outcome);

}  // namespace whichrank::jobs
