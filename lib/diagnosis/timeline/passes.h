#pragma once

#include <algorithm>
#include <span>

#include "lib/diagnosis/timeline/job.h"
#include "lib/evidence/log/advances.h"

// The passes of order_failures(). Each only lowers the relevance of events, unless it says otherwise.
namespace whichrank::diagnosis {

using Relevance = Event::Relevance;
using PodEvents = std::span<Event>;  // never empty

// survival.cpp: errors that their process went on from.
void demote_survived(Job& job);            // sets the fate of every error
void restore_error_before_exit(Job& job);  // raises the error that explains an exit, if only steps had cleared it

// went_on.cpp and recovery.cpp: errors that the job went on from.
void demote_without_exit(Job& job);
void demote_recovered(Job& job);
void demote_later_attempts(Job& job);
void demote_before_others_progress(Job& job);
void demote_before_clean_end(Job& job);
void demote_beside_uncaught(Job& job);
void promote_last_lines(Job& job);  // makes a failure of the waiting, or the fatal line, that a file ends in

// aftermath.cpp: errors that came of an earlier one.
void demote_teardown(Job& job);
void demote_self_aborts(Job& job);
void demote_stops_after_trouble(Job& job);
void demote_after_first_wait(Job& job);
void demote_cleanup(Job& job);

inline constexpr Seconds kClockTie = 5s;  // between the clocks of two nodes

// Whether some pod of the job made progress well after an event.
class JobProgress {
 public:
  explicit JobProgress(const Job& job);

  bool by_time(const Event& event) const;
  bool by_line(const Event& event) const;  // in a file that several hosts or tasks wrote to as they ran

 private:
  std::optional<WallTime> time_;
  std::unordered_map<std::string_view, std::int64_t> steady_lines_;
};

template <typename Visit>
void for_each_pod(Job& job, Visit visit) {
  for (auto first = job.events.begin(); first != job.events.end();) {
    const auto end = std::find_if(first, job.events.end(), [&](const Event& event) { return event.pod != first->pod; });
    visit(PodEvents(first, end));
    first = end;
  }
}

}  // namespace whichrank::diagnosis
