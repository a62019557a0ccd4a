#pragma once

#include <string>

#include "lib/jobs/verdict_summary.h"
#include "sidecar/snapshot.h"

namespace whichrank::sidecar {

// Prints what has changed in the status on standard output.
class Console {
 public:
  void show(const judge::JobStatus& status);

 private:
  std::string printed_verdict_;
  std::string printed_straggler_;
};

// What `kubectl describe` shows once the sidecar has ended.
std::string last_words(const Snapshot& last);

}  // namespace whichrank::sidecar
