#pragma once

#include <span>

#include "lib/jobs/pod.h"
#include "lib/model/verdict.h"

namespace whichrank::jobs {

// A scheduler, an autoscaler or a registry often needs a moment.
inline constexpr Seconds kPendingGrace = 60s;

// For a pod that is only slow to start, unless it sets its own alarm time. Pulling a large image takes minutes.
inline constexpr Seconds kSlowStartGrace = 5min;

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
  bool is_seen_waiting = false;  // counters or stacks show ranks that wait, and no rank that holds them up
  bool is_seen_working = false;  // within kPendingGrace it printed a step, or its counters or stacks moved
  bool spans_pods = false;       // its output or its counters show ranks in other pods
};

// Whether a pod's last line says that it waits for the others to join. It counts as GangFacts::spans_pods.
bool ends_in_rendezvous(const Digest& digest);

// Whether one of the gang's pods has yet to start, or to be created. A PeerPending verdict stands only while one has.
bool lacks_a_peer(std::span<const Pod* const> gang, const std::optional<Refusal>& refusal, WallTime now);

// The verdict on a gang whose pods have held GPUs for kPendingGrace while a peer cannot start. Empty for any other,
// and where nothing shows that the pods need that peer: it may only be waiting for its turn.
std::optional<Verdict> pending_verdict(std::span<const Pod* const> gang, const GangFacts& facts, WallTime now);

}  // namespace whichrank::jobs
