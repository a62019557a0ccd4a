#pragma once

#include "lib/jobs/pod.h"

// How a job's pods fall into attempts, for the operator and the command line alike.
// An `epoch` is the time at which the job last recovered, if it has.

namespace whichrank::jobs {

// Pods with equal units may share a verdict. It is empty for the pods of a gang.
std::string unit_of(const Pod& pod, bool seen_to_span_pods);

// Names a unit of a job in its Diagnoses, within its namespace.
std::string job_key(const Pod& pod, const std::string& unit);

// Whether `pod` is of a later attempt than `earlier`, which was created before it in the same unit.
bool begins_attempt_after(const Pod& pod, const Pod& earlier, std::optional<WallTime> epoch);

// The pod failed or was deleted, for good, and the job has gone on without it.
bool is_left_behind(const Pod& pod, std::optional<WallTime> epoch);

// The pod's state without a container's failure that the job has recovered from.
const PodState& state_in_epoch(const Pod& pod, std::optional<WallTime> epoch);

}  // namespace whichrank::jobs
