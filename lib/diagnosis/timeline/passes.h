#pragma once

#include <algorithm>
#include <span>

#include "lib/diagnosis/timeline/job.h"

// The passes of order_failures(), in its order. Each only lowers the relevance of events, unless it says otherwise.
namespace whichrank::diagnosis {

using Relevance = Event::Relevance;
using PodEvents = std::span<Event>;  // never empty

// survived.cpp: errors that ended nothing.
void mark_passed(PodEvents events);
void revive_last_words(PodEvents events);  // undoes mark_passed() for what explains an exit
void mark_later_attempts(PodEvents events);
void mark_passed_by_others(Job& job);

// aftermath.cpp: errors that came of an earlier one.
void mark_teardown(PodEvents events);
void mark_late(Job& job);
void judge_outcomes(Job& job);

inline constexpr Seconds kClockTie = 5s;  // between the clocks of two nodes

template <typename Visit>
void for_each_pod(Job& job, Visit visit) {
  for (auto first = job.events.begin(); first != job.events.end();) {
    const auto end = std::find_if(first, job.events.end(), [&](const Event& event) { return event.pod != first->pod; });
    visit(PodEvents(first, end));
    first = end;
  }
}

}  // namespace whichrank::diagnosis
