#pragma once

#include "lib/stall/job_ranks.h"

namespace whichrank::stall {

// Why a job does not move.
struct Standstill {
  enum class Kind {
    absent,    // the culprits have not made the call that others wait in
    mismatch,  // they made another in its place
    gpu,       // they queued it, and their GPUs have not started it
    link,      // every GPU has started it
    alike,     // no rank stands out
  };

  Kind kind = Kind::absent;
  std::vector<int> culprits;  // places in JobRanks::ranks
  std::vector<int> waiting;
  std::string call;  // "ALLREDUCE #8812", "barrier"; empty if it is not known
  std::string culprits_call;
  SteadyTime since;
};

struct JobContext {
  bool may_idle = false;
  std::optional<SteadyTime> printed_at;  // its last progress by other signs than these
  Seconds clock_error{};                 // how far the times of different pods may still disagree
};

// Empty if the job moves, is idle, or cannot be shown to stand still.
std::optional<Standstill> find_standstill(const JobRanks& job, const JobContext& context);

// The two analyses behind it. `since` is when the counters last moved.
std::optional<Standstill> standstill_by_counters(const JobRanks& job, SteadyTime since);
std::optional<Standstill> standstill_by_stacks(const JobRanks& job, const JobContext& context);

// Its process shows that it waits for no other rank.
bool is_held_up_by_itself(const JobRanks::Rank& rank);

// Whether so many of the ranks are few enough to be blamed.
bool is_minority(std::size_t some, const JobRanks& job);

}  // namespace whichrank::stall
