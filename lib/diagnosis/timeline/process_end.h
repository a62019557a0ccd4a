#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "lib/diagnosis/timeline/job.h"

namespace whichrank::diagnosis {

// An exit this long after an error, or after a launcher's report, may have another cause.
inline constexpr Seconds kLongestShutdown = 60s;

// How the process that printed an error ended, by its launcher's report or else by its container's state.
struct ProcessEnd {
  enum class How {
    unknown,  // it still runs, or nothing says
    exit_1,   // as Python exits after an uncaught exception
    aborted,  // SIGABRT, as after an uncaught C++ exception
    other_error,
    killed,  // from outside: by a signal, the OOM killer, an eviction or the loss of its node
  };

  How how = How::unknown;
  std::optional<WallTime> time;
  bool is_reported_by_launcher = false;
  // Its container, if one is known, ended of this: not later of something else, and not after another attempt.
  bool is_final = false;
};

// The exits among one pod's events. It points into them.
class ProcessEnds {
 public:
  explicit ProcessEnds(std::span<const Event> pod_events);

  ProcessEnd after(const Event& error) const;

 private:
  const Event* report_after(const Event& error) const;

  bool has_container_ = false;
  ProcessEnd container_;
  int last_attempt_ = 0;               // of those that failed before the container ended
  std::vector<const Event*> reports_;  // in the pod's order
  std::map<std::pair<int, int>, const Event*> report_by_attempt_and_rank_;
};

}  // namespace whichrank::diagnosis
