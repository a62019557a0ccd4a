#pragma once

#include <cstdint>
#include <optional>

#include "lib/base/clock.h"
#include "lib/base/json.h"

// What a sidecar and the operator tell each other of a running job. Times are on the holder's steady clock, and travel
// as ages, so that no two machines need agree on the time.
namespace whichrank {

// One pod's view of whether its job moves.
struct ProgressReport {
  std::int64_t moves = 0;                 // how often it saw the job move, in its output or between samples
  std::optional<SteadyTime> printed_at;   // the last progress in its output
  std::optional<SteadyTime> changed_at;   // the last sample that differed from the one before
  std::optional<SteadyTime> quiet_since;  // when the silence became unusual for this job
  bool prints_evaluation = false;         // that last progress was the bar of an evaluation

  bool can_sample = false;
  bool sampling = false;                 // its digest holds no sample but those that a second one confirmed
  std::optional<Seconds> held_for;       // seconds for which its samples are known to be unchanged
  std::optional<SteadyTime> sampled_at;  // when the last of those was asked for
  Seconds longest_pause{};
};

// The operator's view of the whole job.
struct SamplingDirective {
  std::optional<bool> sample;  // empty from a leader that has yet to hear of the job's progress
  std::optional<SteadyTime> printed_at;
  bool stalled = false;
  bool alarm = false;
  Seconds longest_pause{};  // the job's; sidecars repeat it, so that it outlives a leader
};

Json to_json(const ProgressReport& progress, SteadyTime now);
Json to_json(const SamplingDirective& directive, SteadyTime now);
ProgressReport progress_from_json(const Json& json, SteadyTime now);
SamplingDirective directive_from_json(const Json& json, SteadyTime now);

}  // namespace whichrank
