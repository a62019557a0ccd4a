#pragma once

#include "lib/jobs/pending.h"
#include "lib/model/digest.h"
#include "lib/rules/catalogue.h"

// Gives a JobJudge a job that is looked at only once.
namespace whichrank::cli {

struct SeenPod {
  jobs::Pod pod;
  std::optional<WallTime> epoch;  // when its job last recovered
  std::optional<Digest> digest;   // none if nothing was read, since that is not silence
};

struct Snapshot {
  Verdict verdict;
  std::string missing;  // if nothing failed and nothing shows that the job is well: a sentence that says why
  bool was_stopped = false;
};

// For pods that share a verdict.
Snapshot judge_snapshot(const diagnosis::Catalogue& catalogue, std::vector<SeenPod> pods,
                        const std::optional<jobs::Refusal>& refusal, WallTime taken_at);

}  // namespace whichrank::cli
