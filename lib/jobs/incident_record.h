#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lib/base/clock.h"
#include "lib/base/json.h"
#include "lib/model/verdict.h"

// What an incident cost and how it ended, as a Diagnosis stores it in `status.incident`.
namespace whichrank::jobs {

// One attempt that met the fault.
struct Occurrence {
  std::string id;
  std::string job_key;
  Culprit culprit;
  WallTime began;
  std::optional<WallTime> recovered;

  bool operator==(const Occurrence&) const = default;
};

// Times are in whole seconds.
struct IncidentRecord {
  enum class State {
    paused,  // it may be a checkpoint, so it is not counted yet, and is removed if the job goes on
    open,    // pods still hold their GPUs
    over,
  };

  State state = State::open;
  double gpus_held = 0;
  double gpu_seconds = 0;  // up to `counted_until`; it never falls
  WallTime counted_until;
  std::optional<WallTime> ended;
  std::string how;
  std::string by;               // empty unless the cluster shows it
  bool is_lower_bound = false;  // a pod went away unseen
  std::string stall;            // the summary of a recorded pause that a failure followed

  std::string fault;  // equal for repeats
  std::int64_t count = 1;
  std::vector<Occurrence> occurrences;  // the first, and the latest of the others

  bool operator==(const IncidentRecord&) const = default;
  double counted_gpu_seconds() const { return state == State::paused ? 0 : gpu_seconds; }
};

// What is not known is null, so that it also serves as a merge patch.
Json to_json(const IncidentRecord& incident);

// Empty for a Diagnosis of an earlier release.
std::optional<IncidentRecord> stored_incident(const Json& diagnosis);

// For such a Diagnosis: the least that it cost, from its verdict or recovery.
IncidentRecord incident_until(WallTime began, WallTime known_until, double gpus);

}  // namespace whichrank::jobs
