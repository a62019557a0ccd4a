#pragma once

#include <optional>

#include "lib/model/verdict.h"

// Verdicts that the operator or a sidecar left in the cluster.
namespace whichrank::cli {

// Only the reason, the summary and the next step.
std::optional<Verdict> verdict_in_annotation(const Json& pod);

// Keeps the names and numbers of a verdict whose words may have come from a log.
void remove_quotes(Verdict& verdict);

}  // namespace whichrank::cli
