#pragma once

#include "lib/stall/standstill.h"

// The one sentence on a running job that stands still.
namespace whichrank::diagnosis {

// Who holds the job up and where, and who waits in which call. `groups` are the job's ranks, by group_ranks().
std::string standstill_sentence(const stall::JobRanks& job, const stall::Standstill& standstill, const RankMap& groups);

// "2 ranks wait in ALLREDUCE #26 (17 KiB, ranks 0-2), and 1 more elsewhere"
std::string who_waits(const stall::JobRanks& job, const stall::Standstill& standstill, std::string_view for_whom = "");

// Equal for waits that a user would call the same: one line for a rank that is blocked or sleeps, and one function or
// one kind of work for a rank that runs. It is a key, and is never shown.
std::string culprit_place(const stall::JobRanks& job, const stall::Standstill& standstill);

}  // namespace whichrank::diagnosis
