#pragma once

#include <chrono>

#include "cli/cluster/installation.h"

// A real pod, started as a tenant would start it. Only that shows that tenants can pull and run the injected image.
namespace whichrank::cli {

// Creates the pod beside the trial pod, waits for its end and deletes it. Gives it as it was last seen, or null if
// the trial pod was not injected. It asks for no GPU, so it does not queue behind jobs.
Result<Json> run_canary(const Kubectl& kubectl, const Installation& seen, std::chrono::seconds patience);

// `operator_logs` is the command that shows them.
Finding judge_canary(const Result<Json>& canary, const std::string& operator_logs);

}  // namespace whichrank::cli
