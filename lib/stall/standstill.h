#pragma once

#include "lib/stall/job_ranks.h"

namespace whichrank::stall {

// The call that ranks wait in.
struct Call {
  enum class Type { unknown, broadcast, receive, other };

  // By the name of a function of torch.distributed, which may be empty.
  static Call of_function(std::string_view function);

  Type type = Type::unknown;
  std::string name;         // "ALLREDUCE", "barrier"
  std::int64_t number = 0;  // of a collective that NCCL counted

  bool operator==(const Call&) const = default;
};

// Why a job does not move.
struct Standstill {
  enum class Kind {
    absent,    // the culprits have not made the call that others wait in
    mismatch,  // they made another in its place
    gpu,       // they queued it, and their GPUs have not started it
    link,      // every GPU has started it
    silent,    // the silent pods stopped reporting when the job stopped
    alike,     // no rank stands out
  };

  Kind kind = Kind::absent;
  std::vector<int> culprits;  // indices of JobRanks::ranks
  std::vector<int> waiting;
  Call call;
  Call culprits_call;
  SteadyTime since;
  std::vector<const PodActivity*> silent_pods;
  bool blames_silent_pods = false;
};

struct JobContext {
  bool may_idle = false;
  std::optional<SteadyTime> printed_at;  // its last progress by other signs than these
  Seconds clock_error{};                 // how far the times of different pods may still disagree
  Seconds heartbeat = 5s;                // how often a pod reports when it has no news
};

struct Stillness {
  std::optional<Standstill> standstill;  // empty if the job moves, is idle, or cannot be shown to stand still
  bool is_idle = false;                  // it is seen to wait for requests
};
Stillness find_standstill(const JobRanks& job, const JobContext& context);

// The analyses behind it. `since` is when the counters last moved.
std::optional<Standstill> standstill_by_counters(const JobRanks& job, SteadyTime since);
std::optional<Standstill> standstill_by_stacks(const JobRanks& job, const JobContext& context);
// `counted_at` is when the counters last moved, if there are any.
std::optional<Standstill> standstill_by_silence(const JobRanks& job, const JobContext& context,
                                                std::optional<SteadyTime> counted_at);

// What the counters alone say of one rank.
struct Lag {
  bool waits = false;
  bool is_behind = false;
};
std::vector<Lag> lags_of(const JobRanks& job);

// The collective with this number, counted from 1.
Call collective_of(const std::vector<JobRanks::Member>& members, std::int64_t number);
bool runs_nccl_kernel(const RankActivity& rank);
// The call that most of these ranks' stacks are in.
Call commonest_call(const JobRanks& job, const std::vector<int>& indices);
// Whether ranks whose stacks have all settled are known to stand still by that.
bool settled_means_still(const JobRanks& job, const JobContext& context);

// Its process shows that it waits for no other rank.
bool is_held_up_by_itself(const JobRanks::Rank& rank);

// Whether so many of the ranks are few enough to be blamed.
bool is_minority(std::size_t some, const JobRanks& job);

}  // namespace whichrank::stall
