#pragma once

#include <algorithm>
#include <span>

#include "lib/diagnosis/timeline/job.h"
#include "lib/evidence/log/advances.h"

// The passes of order_failures(), in its order. Each only lowers the relevance of events, unless it says otherwise.
namespace whichrank::diagnosis {

using Relevance = Event::Relevance;
using PodEvents = std::span<Event>;  // never empty

// survived.cpp: errors that ended nothing.
void mark_passed(PodEvents events);
void revive_last_words(PodEvents events);  // undoes mark_passed() for what explains an exit
void mark_recovered(Job& job);             // in recovery.cpp
void mark_later_attempts(PodEvents events);
void mark_passed_by_others(Job& job);
void mark_passed_by_outcome(Job& job);
void mark_caught(Job& job);
void promote_last_words(Job& job);  // makes a failure of the waiting, or the fatal line, that a file ends in

// aftermath.cpp: errors that came of an earlier one.
void mark_teardown(PodEvents events);
void mark_traps(Job& job);
void mark_stops(Job& job);
void mark_late(Job& job);
void judge_outcomes(Job& job);

inline constexpr Seconds kClockTie = 5s;  // between the clocks of two nodes

// Whether some pod of the job made progress well after an event.
class LaterProgress {
 public:
  explicit LaterProgress(const Job& job);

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
