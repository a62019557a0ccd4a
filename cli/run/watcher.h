#pragma once

#include "cli/run/job_process.h"
#include "cli/run/output_routes.h"
#include "cli/run/side_file.h"

namespace whichrank::cli {

struct WatcherOptions {
  char** command = nullptr;    // the job's, within our own argv
  std::string private_folder;  // empty if there is none
  std::string shared_folder;   // empty for a job that has no other member
  std::string why_uncounted;
  bool may_idle = false;
  Seconds alarm_seconds{};
  std::vector<std::string> rule_files;
  SideFileName record;
  SideFileName events;

  bool keeps_files() const { return !record.path.empty() || !events.path.empty(); }
};

// Starts the process that reads the job's counters, stacks and output, and prints the verdicts. It does all that can
// crash or hang, and the job needs nothing of it. Send it the job's pid, and then any JobNews; it exits when it has
// said all, or when we have gone.
Helper start_watcher(const WatcherOptions& options, const std::vector<OutputTap>& taps);

// How long to wait for it after the job has ended with waitpid's `status`.
Seconds time_for_watcher(const WatcherOptions& options, int status);

}  // namespace whichrank::cli
