#pragma once

#include <string>
#include <vector>

#include "lib/base/result.h"
#include "lib/stall/stalls.h"

namespace whichrank::sidecar {

enum class RasPolicy { never, after_failure, after_silence };

struct Options {
  std::vector<std::string> logs;        // globs
  std::vector<std::string> dumps;       // globs
  std::vector<std::string> containers;  // whose output to read; empty for all
  std::vector<std::string> rules;
  std::string pod_logs;
  std::string preflight_report;
  std::string termination_log;
  std::string metrics_address = ":19750";
  std::string ras_address;  // empty if RAS is never to be asked
  RasPolicy ras = RasPolicy::after_failure;
  std::string pipes;                  // the stem of PyTorch's pipes; empty if no dump is to be asked for
  bool samples_before_alarm = false;  // without an operator, which decides that itself
  bool watch_ranks = false;
  bool may_idle = false;  // a service, whose ranks wait for requests
  std::string counters;   // the NCCL plugin's folder
  std::string no_plugin;  // why there is none
  double alarm_seconds = stall::kDefaultAlarmSeconds;
  double linger = 15;
  int stop_within_seconds = 28;  // the default grace period is 30
  bool supervise = false;
  bool quote = true;
  bool injected = false;
  bool print_stacks = false;
  std::string help;  // if set, print this and do nothing else
};

// Reads the flags, and adds the files that NCCL's, UCX's and PyTorch's settings name.
Result<Options> parse_options(int argc, const char* const* argv);

}  // namespace whichrank::sidecar
