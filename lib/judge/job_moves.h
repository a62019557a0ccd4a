#pragma once

#include "lib/judge/pod_views.h"

namespace whichrank::judge {

// When any pod last saw its job move.
struct JobMoves {
  std::optional<SteadyTime> printed_at;
  std::string printer;  // the UID of the pod that printed it
  bool prints_evaluation = false;
  std::optional<SteadyTime> changed_at;  // counters, stacks or samples
  std::optional<SteadyTime> quiet_since;
  // When a pod's counters were last seen to have stood for as long as a job gets to step on after an error.
  std::optional<SteadyTime> long_still_at;
  // When they were last seen overdue beside a rank that has exited with a communicator open, which no retry brings
  // back.
  std::optional<SteadyTime> lost_rank_at;

  void see(const PodView& view);

  bool is_quiet() const { return quiet_since > printed_at; }
  std::optional<SteadyTime> last() const { return std::max(printed_at, changed_at); }
  bool has_long_stood_still() const { return long_still_at > last(); }
  bool has_lost_rank() const { return lost_rank_at > last(); }
};

// Judging costs more in a larger job, so it is done less often.
Seconds rejudge_interval(std::size_t pods);

}  // namespace whichrank::judge
