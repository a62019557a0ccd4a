#pragma once

#include <string>
#include <vector>

#include "cli/cluster/kubectl.h"
#include "lib/base/clock.h"
#include "lib/jobs/kinds.h"
#include "lib/jobs/pending.h"

namespace whichrank::cli {

// All that the API server holds of one attempt of a job. With the pods' logs, it is what a bundle stores.
struct JobRecord {
  std::vector<Json> pods;  // by name; none if they are gone
  Json diagnosis;          // the operator's, or null
  std::vector<std::string> notes;
  std::string asked_pod;  // if a pod was named, which may have a verdict of its own
  WallTime taken_at;
  std::optional<jobs::Refusal> refusal;  // from the namespace's Events, if the user may list them
};

// The time since which a Diagnosis has its job running, or failing anew. Empty if the job has never recovered.
std::optional<WallTime> epoch_in(const Json& diagnosis);

// Of every attempt. A job without any is an error.
Result<std::vector<Json>> pods_of_job(const Kubectl& kubectl, const jobs::JobName& name);

// The latest attempt that failed, or else the latest. For a pod, the attempt that it is in.
Result<JobRecord> find_job(const Kubectl& kubectl, const jobs::JobName& name);

}  // namespace whichrank::cli
