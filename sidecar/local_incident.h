#pragma once

#include "lib/judge/failures.h"
#include "lib/judge/incident.h"
#include "sidecar/snapshot.h"

namespace whichrank::sidecar {

// The lifecycle of a sidecar without an operator. It sees no exit code, so it takes any error for a failure at once,
// and withdraws it when the job goes on.
class LocalIncident {
 public:
  // Takes what the evidence shows now. It restores a stall's verdict that should outlast that evidence.
  void on_snapshot(Snapshot& snapshot, const std::optional<judge::LoggedFailure>& logged, SteadyTime now);
  void on_output(SteadyTime now) { printed_at_ = now; }

  struct Recovery {
    std::optional<SteadyTime> forget_before;  // empty if the evidence already shows no failure
  };
  std::optional<Recovery> advance(std::optional<SteadyTime> moved_at, SteadyTime now);

 private:
  judge::Incident incident_;
  judge::JobFacts facts_;
  std::optional<Verdict> stall_;
  std::string event_key_;
  bool needs_progress_ = false;  // a process that still prints may yet have lost its peers
  std::int64_t deaths_ = 0;
  std::int64_t errors_ = 0;
  SteadyTime last_error_at_;
  SteadyTime printed_at_;
};

}  // namespace whichrank::sidecar
