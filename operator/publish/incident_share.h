#pragma once

#include "operator/jobs/stop_notices.h"
#include "operator/jobs/tracked_pod.h"

// What one attempt adds to an incident: when its pods held which GPUs, and how they let go of them.
namespace whichrank::op {

inline constexpr const char* kEndedByWhichrank = "whichrank";

struct Holding {
  double gpus = 0;
  WallTime from;
  std::optional<WallTime> until;  // empty while the pod has them
};

struct Share {
  std::vector<Holding> holdings;
  std::optional<Ending> ending;  // empty while no pod has ended or been told to
  bool is_lower_bound = false;   // a pod went away unseen

  bool is_held() const;
  double gpu_seconds(WallTime from, WallTime until) const;
  // The job went on at that time, which ends what is still held.
  void cut_at(WallTime recovered);
};

// It notes on each pod that holds its GPUs that it was seen to. A pod holds them from its scheduling until it has
// ended, or its deletion has begun.
Share share_of(TrackedPods& pods, WallTime began, const StopNotices& notices, WallTime now);

inline WallTime whole_seconds(WallTime time) { return std::chrono::floor<std::chrono::seconds>(time); }

}  // namespace whichrank::op
