#pragma once

#include <memory>

#include "lib/judge/status.h"
#include "lib/model/finding.h"

namespace whichrank::sidecar {

// What the pod's logs, output and dumps showed when they were last read.
struct PodReading {
  judge::PodReport report{.digest = std::make_shared<const Digest>(), .sees_output = false};
  ProgressReport job_progress;  // report.progress, with what the directives tell of the job's other pods
  std::shared_ptr<const PreflightReport> preflight;
  bool is_caught_up = false;         // no backlog is left, so what is read now is happening now
  std::uint64_t dumps_version = 0;   // of the dumps that the job wrote by itself
  std::uint64_t urgent_changes = 0;  // grows when others should hear of the progress at once
};

// What the sidecar knows at one moment. Each of its outputs is a function of it.
struct Snapshot {
  PodReading pod;
  judge::JobStatus status;  // from this pod's evidence alone
};

}  // namespace whichrank::sidecar
