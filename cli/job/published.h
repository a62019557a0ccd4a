#pragma once

#include <optional>

#include "cli/job/record.h"
#include "lib/model/timed_map.h"
#include "lib/model/verdict.h"

// Verdicts that the operator or a sidecar left in the cluster.
namespace whichrank::cli {

// The operator's map of the ranks, as far as it held when the record was taken.
TimedMap newest_map(const JobRecord& record);

// Only the reason, the summary, the next step, and the ranks that `map` shows stuck.
std::optional<Verdict> verdict_in_annotation(const Json& pod, const TimedMap& map);

// Keeps the names and numbers of a verdict whose words may have come from a log.
void remove_quotes(Verdict& verdict);

}  // namespace whichrank::cli
