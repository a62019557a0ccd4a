#pragma once

#include "lib/diagnosis/timeline/job.h"
#include "lib/diagnosis/timeline/process_end.h"

// Whether a process went on from an error, or died of it. docs/diagnosis.md gives the same rules in words.
namespace whichrank::diagnosis {

// What came after an error. A whole file and a live pod differ only in which of these are known.
struct LaterProgress {
  int steps = 0;  // of its pod, counted up to kStepsPastFatal
  bool peers_waited_before_its_end = false;

  // Known only of a watched job.
  bool is_watched = false;
  bool job_moved_on = false;
  bool job_logged_a_failure = false;  // a failed collective or a dead worker
};

Fate fate_of(const Event& error, const LaterProgress& later, const ProcessEnd& end);

// Whether the message is an exception, and so ends a process only if nothing catches it.
bool is_exception(const Event& error);

}  // namespace whichrank::diagnosis
