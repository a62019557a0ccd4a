#pragma once

#include <span>

#include "lib/model/activity.h"
#include "lib/waits/mismatch.h"

namespace whichrank::waits {

// One rank's counts in one communicator.
struct CountedMember {
  int rank = 0;  // any number below the job's count of ranks
  const CommunicatorCount* count = nullptr;
  const RankActivity* process = nullptr;
  bool is_truncated = false;  // its report lacks some communicators
};
// Those that are seen, at least one, ordered by their ranks within the communicator.
using CountedMembers = std::vector<CountedMember>;

// Whether as many members are seen as NCCL says that the communicator has.
bool is_whole(const CountedMembers& members);
bool has_kernel_events(const CountedMembers& members);
bool runs_nccl_kernel(const RankActivity& rank);
std::int64_t most_reached(const CountedMembers& members);
Call collective_of(const CountedMembers& members, std::int64_t number);
// 0 if no member says.
std::int64_t bytes_of(const CountedMembers& members, std::int64_t number);

// A send that fits NCCL's buffers can end before its receive begins, and nothing shows whether it has.
enum class SmallSends { wait, have_ended };

// For counters that stand still. The groups are in the order of the communicators.
Positions positions_from_counters(std::size_t ranks, std::span<const CountedMembers> communicators,
                                  SmallSends small_sends);

// Of the first of the recent collectives in which two members differ; empty if there is none.
Claims claims_from_counters(const CountedMembers& members);

}  // namespace whichrank::waits
