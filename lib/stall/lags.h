#pragma once

#include "lib/stall/job_ranks.h"
#include "lib/waits/wait_graph.h"

namespace whichrank::stall {

// What the counters say of one rank.
struct Lag {
  bool waits = false;
  bool is_awaited = false;  // also where ranks may only count differently
  bool is_behind = false;
  bool ends_chain = false;   // it is behind, and is known to wait for nobody
  bool lacks_call = false;   // its CPU has not even queued a call that is awaited
  bool is_gpu_known = true;  // in each of its communicators, all members' GPUs are known to have got so far
};

// Who waits for whom, by counters that stand still. A rank whose counters move neither waits nor is awaited.
struct Lags {
  explicit Lags(const JobRanks& job, waits::SmallSends small_sends = waits::SmallSends::wait);

  std::vector<Lag> ranks;          // as in JobRanks::ranks
  std::vector<waits::Wait> waits;  // each `group` is an index of JobRanks::communicators
};

// The call that some ranks wait in.
struct AwaitedCall {
  waits::Call call;
  std::int64_t bytes = 0;    // 0 if that is not known
  std::vector<int> members;  // of its communicator
  std::vector<int> waiters;
};
AwaitedCall call_of(const JobRanks& job, const waits::Wait& wait);

// Of the calls that wait for `rank`, the one nearest to it: with the fewest absentees, and then the fewest members.
AwaitedCall call_awaiting(const JobRanks& job, const Lags& lags, int rank);

}  // namespace whichrank::stall
