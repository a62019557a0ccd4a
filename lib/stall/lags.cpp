#include "lib/stall/lags.h"

#include <algorithm>

namespace whichrank::stall {
namespace {

using waits::Call;

const JobRanks::Member* member_at(const waits::CountedMembers& members, int rank) {
  const auto found = std::ranges::find(members, rank, &JobRanks::Member::rank);
  return found == members.end() ? nullptr : &*found;
}

// Sends and receives with every other member at once.
bool is_in_all_to_all(const CommunicatorCount& count) {
  const auto is_both_ways = [](const PeerCount& peer) { return peer.sending_bytes > 0 && peer.receiving_bytes > 0; };
  return count.size > 2 && std::ranges::count_if(count.peers, is_both_ways) == count.size - 1;
}

}  // namespace

Lags::Lags(const JobRanks& job, waits::SmallSends small_sends) : ranks(job.ranks.size()) {
  const waits::Positions positions = waits::positions_from_counters(job.ranks.size(), job.communicators, small_sends);
  for (const waits::RankPosition& position : positions.ranks) {
    ranks[position.rank].waits = position.is_waiting && job.ranks[position.rank].is_still();
    ranks[position.rank].is_gpu_known = position.is_gpu_known && !job.ranks[position.rank].seen->communicators.empty();
  }
  const auto moves = [&](int index) { return !job.ranks[index].is_still(); };
  waits = waits::build_wait_graph(positions).waits;
  for (waits::Wait& wait : waits) std::erase_if(wait.waiters, moves);
  std::erase_if(waits, [](const waits::Wait& wait) { return wait.waiters.empty(); });
  for (const waits::Wait& wait : waits) {
    for (const int index : wait.absent) {
      if (moves(index)) continue;
      const auto& groups = positions.ranks[index].groups;
      const auto at = std::ranges::find(groups, wait.group, &waits::GroupPosition::group);
      ranks[index].is_awaited = true;
      ranks[index].is_behind |= wait.is_sure;
      ranks[index].lacks_call |=
          wait.transfer ? !wait.transfer->is_queued_by_peer : at == groups.end() || at->queued < wait.number;
    }
    for (const int index : wait.idle) ranks[index].ends_chain |= wait.is_sure && !moves(index);
  }
}

AwaitedCall call_of(const JobRanks& job, const waits::Wait& wait) {
  const waits::CountedMembers& members = job.communicators[wait.group];
  AwaitedCall awaited{.waiters = wait.waiters};
  for (const JobRanks::Member& member : members) awaited.members.push_back(member.rank);
  if (!wait.transfer) {
    awaited.call = waits::collective_of(members, wait.number);
    awaited.bytes = waits::bytes_of(members, wait.number);
  } else if (is_in_all_to_all(*member_at(members, wait.waiters.front())->count)) {
    awaited.call = {Call::Type::other, "ALLTOALL"};
  } else {
    awaited.call = wait.transfer->is_receive ? Call{Call::Type::receive, "RECV"} : Call{Call::Type::other, "SEND"};
    awaited.bytes = wait.transfer->bytes;
  }
  return awaited;
}

AwaitedCall call_awaiting(const JobRanks& job, const Lags& lags, int rank) {
  std::vector<const waits::Wait*> awaiting;
  for (const waits::Wait& wait : lags.waits) {
    if (std::ranges::count(wait.absent, rank) > 0) awaiting.push_back(&wait);
  }
  if (awaiting.empty()) return {};
  // A send may have ended unreceived, so any other call is the surer one to name.
  const auto distance = [&](const waits::Wait* wait) {
    const bool is_send = wait->transfer && !wait->transfer->is_receive;
    return std::tuple(!wait->is_sure, is_send, wait->absent.size(), job.communicators[wait->group].size());
  };
  const waits::Wait* nearest = std::ranges::min(awaiting, {}, distance);
  AwaitedCall awaited = call_of(job, *nearest);
  // Each send and receive is a wait of its own.
  for (const waits::Wait* wait : awaiting) {
    const bool is_alike =
        wait != nearest && wait->transfer && wait->group == nearest->group && call_of(job, *wait).call == awaited.call;
    if (is_alike) awaited.waiters.push_back(wait->waiters.front());
  }
  return awaited;
}

}  // namespace whichrank::stall
