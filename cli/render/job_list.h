#pragma once

#include "cli/cluster/job_rows.h"

namespace whichrank::cli {

// What `whichrank jobs` shows. `kubectl` goes into the commands that it suggests.
struct JobList {
  std::vector<JobRow> rows;
  std::vector<std::string> notes;
  WallTime at;
};

std::string jobs_as_text(const JobList& list, bool shows_namespaces, const Kubectl& kubectl);
std::string jobs_as_json(const JobList& list, bool is_of_all_namespaces, const Kubectl& kubectl, int indent);

std::string diagnose_command(const JobRow& row, const Kubectl& kubectl);

}  // namespace whichrank::cli
