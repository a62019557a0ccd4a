#pragma once

#include <unordered_map>

#include "lib/judge/status.h"
#include "lib/rules/catalogue.h"

namespace whichrank::judge {

// What differs for a job under `whichrank run`, whose "pods" are commands on nodes. It leaves other jobs as they are.
class LocalJob {
 public:
  explicit LocalJob(const diagnosis::Catalogue& catalogue) : catalogue_(catalogue) {}

  // A command may handle a signal and run on. So one that then dies of what no shutdown causes has failed.
  // The result is valid until the next call.
  const JobEvidence& with_outlived_stops(const JobEvidence& evidence, const Now& now);

  // Keeps a copy of the status whose verdicts name nodes in place of pods.
  void name_nodes(const JobStatus& status, const JobEvidence& evidence);
  const std::optional<JobStatus>& named_status() const { return named_status_; }

 private:
  const diagnosis::Catalogue& catalogue_;
  std::unordered_map<std::string, std::optional<PodEvidence>> stopped_;  // by UID; set for those that have failed
  JobEvidence adjusted_;
  std::shared_ptr<const Verdict> unnamed_verdict_;
  std::shared_ptr<const Verdict> named_verdict_;
  std::optional<JobStatus> named_status_;
};

}  // namespace whichrank::judge
