#pragma once

#include <optional>

#include "lib/base/clock.h"

// The lifecycle of a job, shared by the sidecar, the operator and the command line. docs/architecture.md draws it.

namespace whichrank::judge {

// Progress this soon after a failure is not counted: Python flushes its buffered output as it exits.
inline constexpr Seconds kFlushMargin = 2s;
// A job has recovered once its progress spans this long.
inline constexpr Seconds kProgressSpan = 3s;
// The span while one of its pods is still down. Also how long a single step must stand without a new failure.
inline constexpr Seconds kLongProgressSpan = 30s;
// A service prints no steps, so it has recovered once it has been Ready for this long.
inline constexpr Seconds kReadySpan = 60s;
// The same for a restarted job that prints no steps. The kubelet resets its crash back-off after as long.
inline constexpr Seconds kRunningSpan = 10min;

enum class Phase {
  running,     // includes a pause, such as a checkpoint
  stalled,     // a verdict stands on a job whose containers are all alive
  collecting,  // something failed, and its verdict is not out yet
  failed,      // a verdict stands on a failure
  recovered,   // the job went on; its next trouble is another Incident
  ended,       // it succeeded or was stopped; the verdict of a stall stays
};

// What is known of a job at one moment, from its present epoch alone.
struct JobFacts {
  bool failing = false;               // a container or a pod ended badly, or a collective or its transport failed
  std::optional<SteadyTime> died_at;  // when a pod, a container or a launcher's worker last ended badly
  bool all_up = true;                 // each container that ended badly runs again, or its pod was replaced
  bool cleared = false;               // what the verdict complains of is known to be gone, such as a Pending peer
  bool stopped = false;               // every pod was stopped from outside, before anything failed
  bool succeeded = false;
  bool needs_clearing = false;  // neither progress nor success withdraws the verdict, as for a loss that is NaN

  std::optional<SteadyTime> moved_at;      // its last progress
  bool moving = false;                     // its next progress is not overdue
  std::optional<SteadyTime> ready_since;   // only for a service
  std::optional<SteadyTime> restarted_at;  // only for a job that prints no steps
};

// One stall or failure of a job, from its first sign to the job's recovery. It has at most one verdict.
class Incident {
 public:
  Incident() = default;
  // Takes over from an earlier leader, which published a verdict at `since`. `phase` is stalled or failed.
  Incident(Phase phase, SteadyTime since) : phase_(phase), since_(since), has_verdict_(true) {}

  Phase advance(const JobFacts& facts, SteadyTime now);

  // Whether a failure's verdict may be published, or revised.
  bool wants_verdict(const JobFacts& facts, SteadyTime now) const;
  void on_failure_verdict();
  void on_stall_verdict(SteadyTime now);

  Phase phase() const { return phase_; }
  bool has_verdict() const { return has_verdict_; }
  bool is_failing() const { return phase_ == Phase::collecting || phase_ == Phase::failed; }
  bool has_moved_since_trouble() const { return first_move_.has_value(); }
  SteadyTime since() const { return since_; }
  // Once it has recovered: evidence from before this moment belongs to this Incident, and not to the next.
  SteadyTime next_epoch() const { return next_epoch_; }

 private:
  void begin(Phase phase, SteadyTime now);
  void note_progress(const JobFacts& facts);
  SteadyTime last_trouble(const JobFacts& facts) const;
  bool has_gone_on(const JobFacts& facts, SteadyTime now) const;
  Phase next_phase(const JobFacts& facts, SteadyTime now) const;

  Phase phase_ = Phase::running;
  SteadyTime since_;
  SteadyTime next_epoch_;
  std::optional<SteadyTime> first_move_;  // after the last trouble
  bool has_verdict_ = false;
};

// The phase of a job that is looked at only once, by replaying its last failure and its last progress.
Phase phase_of_snapshot(const JobFacts& facts, SteadyTime failed_at, SteadyTime now);

}  // namespace whichrank::judge
