#pragma once

#include "cli/job/verdict.h"

namespace whichrank::cli {

// What the pods' own states and logs show.
struct OwnVerdict {
  Verdict verdict;
  std::vector<std::string> problems;  // one for each pod that was not read in full
  bool saw_output = false;
  std::string missing;           // if nothing failed and nothing shows that the job is well: a sentence that says why
  bool was_stopped = false;      // a pod was deleted, or ran past its deadline
  bool is_of_asked_pod = false;  // alone, because its job's pods are independent
};

OwnVerdict judge_pods(const diagnosis::Catalogue& catalogue, const JobRecord& record, const LogSource& logs,
                      const JudgeOptions& options);

}  // namespace whichrank::cli
