#pragma once

#include "cli/job/logs.h"
#include "cli/job/record.h"
#include "lib/model/verdict.h"
#include "lib/rules/catalogue.h"

namespace whichrank::cli {

struct JudgeOptions {
  bool quote = true;
  bool logs_only = false;
  std::size_t pods_at_once = kPodsAtOnce;
};

struct JobVerdict {
  Verdict verdict;
  bool is_unknown = false;  // no failure was found, and nothing shows that the job is well either
};

// The verdict from the pods' logs and states, or the cluster's own where that knows more; a note says which.
// Fails rather than call a job healthy of which nothing was seen.
Result<JobVerdict> judge_job(const diagnosis::Catalogue& catalogue, const JobRecord& record, const LogSource& logs,
                             const JudgeOptions& options);

}  // namespace whichrank::cli
