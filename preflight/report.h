#pragma once

#include <string>
#include <vector>

#include "lib/checks/checks.h"
#include "preflight/options.h"

// From inputs to the report and its forms. No I/O.

namespace whichrank::preflight {

inline constexpr int kExitGo = 0;
inline constexpr int kExitBadInput = 2;

// Runs the checks, and applies the config's actions and mode. Those in `demoted` only warn.
PreflightReport judge_all(const Options& options, const checks::Inputs& inputs,
                          const std::vector<std::string>& demoted);

// Every check is unknown, because of our own trouble.
PreflightReport unknown_report(const Options& options, const std::string& summary, const std::string& next);

int exit_code(const PreflightReport& report);

std::string as_table(const PreflightReport& report, bool colour, std::size_t width);

// At most 1 KiB, which is what Kubernetes keeps in a pod of twelve containers.
std::string as_termination_message(const PreflightReport& report);

}  // namespace whichrank::preflight
