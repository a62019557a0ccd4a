#pragma once

#include "lib/stall/job_ranks.h"

namespace whichrank::stall {

using waits::Call;

// Why a job does not move. lib/diagnosis/explain puts it into words.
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
  bool ends_chain = false;         // it is behind, and is known to wait for nobody
  std::optional<Call> awaited_in;  // in its largest communicator; also where ranks may only count differently
};
std::vector<Lag> lags_of(const JobRanks& job);

bool runs_nccl_kernel(const RankActivity& rank);
// The call that most of these ranks' stacks are in.
Call commonest_call(const JobRanks& job, const std::vector<int>& indices);
// Whether ranks whose stacks have all settled are known to stand still by that.
bool settled_means_still(const JobRanks& job, const JobContext& context);

}  // namespace whichrank::stall
