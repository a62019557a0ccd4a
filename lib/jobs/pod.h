#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "lib/jobs/job.h"
#include "lib/model/peer.h"
#include "lib/model/pod_state.h"

namespace whichrank::jobs {

// The activeDeadlineSeconds by which the operator ends a stalled pod.
inline constexpr int kEndNowDeadline = 1;

// Why a pod cannot start.
struct Pending {
  enum class Cause {
    scheduler,       // it has no node: for want of room, or because of a scheduling gate, a volume or a claim
    image,           // pulling an image has failed
    sandbox,         // the kubelet has not set up its volumes, devices or network
    init_container,  // one keeps failing
    kubelet,         // any other error of the kubelet's, such as a missing Secret
    slow,            // nothing has failed: an image is being pulled, or an init container runs
  };
  Cause cause = Cause::scheduler;
  std::string message;  // the cluster's words, if it has any
  WallTime since;
};

// The little of a pod's object that the operator keeps.
struct Pod {
  std::string uid;
  WallTime created;
  JobRef job;
  Peer peer;
  PodState state;                               // with the last failure of its containers, even if they run again
  std::optional<PodState> state_since_restart;  // without that failure, where the kubelet restarts them
  int restarts = 0;                             // of the job's own containers, in this pod
  bool deleting = false;
  bool drained = false;        // through the Eviction API
  bool work_ended = false;     // every container of the job's own has ended
  bool past_deadline = false;  // activeDeadlineSeconds has ended it, or is about to
  double gpus = 0;             // each of `claims` counts as one, until DeviceClaims knows better
  double gpus_by_limits = 0;
  std::vector<std::string> claims;  // its ResourceClaims
  std::optional<Pending> pending;
  std::optional<WallTime> scheduled_at;
  std::optional<WallTime> up_since;  // while all of the job's own containers run
  std::optional<WallTime> ready_since;
  std::optional<Seconds> alarm_seconds;
  std::string on_stall;
  std::string on_idle;

  std::optional<int> preflight_exit;
  std::string preflight_message;
  bool is_injected = false;
  bool is_watched_by_agent = false;               // it has no sidecar, so its node's agent runs one for it
  std::optional<WallTime> sidecar_running_since;  // the agent's is taken to run while the pod does
  std::string sidecar_message;

  // What whichrank has written on it.
  std::string verdict_label;
  std::uint64_t diagnosis_hash = 0;
  std::uint64_t preflight_hash = 0;
  bool preflight_reported = false;
  std::string fault_condition;
  bool unreported_label = false;
  bool agent_label = false;
  std::uint64_t unwatched_hash = 0;
  std::string reason_label;
  std::uint64_t straggler_hash = 0;  // these two are 0 without the annotation
  std::uint64_t ranks_hash = 0;
};

Pod pod_of(const Json& object);

// The names of the containers that run the job: those with GPUs, or else the first. The others are helpers.
std::set<std::string> job_containers(const Json& object);

// Whether the outcome is a failure by itself. A pod that is deleted or waits for a node only explains its peers'.
bool is_failure(PodOutcome outcome);

}  // namespace whichrank::jobs
