#pragma once

#include <span>

#include "lib/jobs/pod.h"
#include "lib/model/verdict.h"

namespace whichrank::jobs {

// A scheduler, an autoscaler or a registry often needs a moment.
inline constexpr Seconds kPendingGrace = 60s;

// A controller's last failure to create one of a job's pods, from its FailedCreate Event.
struct Refusal {
  std::string message;
  WallTime first_at;
  WallTime last_at;

  bool operator==(const Refusal&) const = default;
};

// What is known of a gang apart from its pods' objects.
struct GangFacts {
  std::optional<Refusal> refusal;
  bool is_seen_waiting = false;  // counters or stacks show a rank that waits for other ranks
  bool is_seen_working = false;  // within kPendingGrace it printed a step, or its counters or stacks moved
  bool spans_pods = false;       // its output or its counters show ranks in other pods
};

// The verdict on a gang whose pods have held GPUs for kPendingGrace while a peer cannot start. Empty for any other.
std::optional<Verdict> pending_verdict(std::span<const Pod* const> gang, const GangFacts& facts, WallTime now);

}  // namespace whichrank::jobs
