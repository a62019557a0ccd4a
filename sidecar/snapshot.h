#pragma once

#include <optional>

#include "lib/model/digest.h"
#include "lib/model/finding.h"
#include "lib/model/progress.h"
#include "lib/model/verdict.h"

namespace whichrank::sidecar {

// What the sidecar knows at one moment.
struct Snapshot {
  Digest digest;
  Verdict verdict;         // from this pod's evidence alone
  bool failed = false;     // a verdict without this is a stall
  bool tentative = false;  // a stall that may yet be a pause
  std::string event_key;   // of a sidecar on its own: equal for the verdicts of one incident
  std::int64_t epoch = 0;  // the id that the operator gave it
  std::string straggler;
  ProgressReport progress;
  std::optional<PreflightReport> preflight;
  bool sees_output = true;
  bool is_last = false;
};

}  // namespace whichrank::sidecar
