#pragma once

#include "operator/jobs/attempt_context.h"
#include "operator/jobs/tracked_pod.h"

namespace whichrank::op {

// Tests the link that a verdict suspects, once, and confirms it or rules it out there.
class SuspectedLink {
 public:
  // Returns false while the test runs.
  bool settle(Verdict& verdict, const TrackedPods& pods, const AttemptContext& context);

 private:
  std::vector<std::string> nodes_;
  LinkTest test_;
};

}  // namespace whichrank::op
