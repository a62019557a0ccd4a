// A rank that has reached fewer calls than its peers is awaited, and one that has reached more waits. That is the GPUs'
// position where every member's is known, and else what the CPUs have queued.

#include "lib/waits/from_counters.h"

#include <algorithm>
#include <array>

#include "lib/model/counter_file.h"
#include "lib/waits/stacks.h"

namespace whichrank::waits {
namespace {

// In the order of counter_file::Call.
constexpr std::array kCollectiveNames = {"BROADCAST", "REDUCE", "ALLGATHER", "REDUCESCATTER", "ALLREDUCE"};
constexpr std::int64_t kLargestBufferedSend = 4 << 20;  // NCCL_BUFFSIZE, by default

std::int64_t last_listed(const CommunicatorCount& count) { return count.queued - count.unlisted; }

// The two characters for the collective with this number; empty if they are not among the recent.
std::string_view recent_at(const CommunicatorCount& count, std::int64_t number) {
  const std::int64_t from_end = 2 * (last_listed(count) - number + 1);
  if (number > last_listed(count) || from_end > std::ssize(count.recent)) return {};
  return std::string_view(count.recent).substr(count.recent.size() - from_end, 2);
}

Call decode_collective(std::string_view recent, std::int64_t number) {
  const std::size_t kind = recent.empty() ? kCollectiveNames.size() : static_cast<unsigned char>(recent[0] - '0');
  if (kind == counter_file::kAllToAll) return {Call::Type::other, "ALLTOALL", number};
  return {kind == counter_file::kBroadcast ? Call::Type::broadcast : Call::Type::other,
          kind < kCollectiveNames.size() ? kCollectiveNames.at(kind) : "collective", number};
}

bool is_switched_off(const CountedMember& member) {
  return member.process->stack && member.process->stack->is_uncounted;
}

// NCCL reports a CUDA graph's replays only on ranks that use the network, unless kernel events are on.
bool counts_alike(const CountedMembers& members) {
  if (std::ranges::any_of(members, is_switched_off)) return false;
  return std::ranges::none_of(members, [](const CountedMember& m) { return m.count->in_graphs; }) ||
         has_kernel_events(members);
}

bool is_marked(const CountedMembers& members) {
  return std::ranges::all_of(members, [](const CountedMember& member) { return member.count->is_marked; });
}

void add_collectives(const CountedMembers& members, Positions& positions) {
  const int group = static_cast<int>(positions.groups.size());
  Group& added =
      positions.groups.emplace_back(Group{.is_whole = is_whole(members), .counts_alike = counts_alike(members)});
  const bool by_markers = is_marked(members);
  const bool has_kernels = has_kernel_events(members);
  // A call that NCCL is still connecting for has started on no GPU, and only the queued counts show who has made it.
  const auto has_other_start = [&](const CountedMember& m) { return m.count->started != members[0].count->started; };
  const bool by_kernels = has_kernels && std::ranges::any_of(members, has_other_start);
  const auto position_of = [&](const CountedMember& member) {
    return by_markers ? member.count->reached() : by_kernels ? member.count->started : member.count->queued;
  };
  const std::int64_t least = position_of(std::ranges::min(members, {}, position_of));
  const std::int64_t most = position_of(std::ranges::max(members, {}, position_of));
  // Where ranks count differently, any that lacks the last call may be the one that is awaited.
  const std::int64_t awaited = added.counts_alike ? least + 1 : most;
  std::vector<int> ranks;
  for (const CountedMember& member : members) {
    const CommunicatorCount& count = *member.count;
    const std::int64_t position = position_of(member);
    RankPosition& rank = positions.ranks[member.rank];
    rank.is_waiting |= position > least || (count.started > count.finished && !is_held_up_by_itself(*member.process));
    rank.may_wait_unseen |= !added.is_whole || count.has_more_peers || count.is_connecting || member.is_truncated;
    // Kernels of sends and receives are not followed.
    const bool is_unused = count.queued == 0 && count.peers.empty();
    rank.is_gpu_known &= by_markers || (has_kernels && count.peers.empty()) || is_unused;
    if (least == most) continue;
    ranks.push_back(member.rank);
    rank.groups.push_back({.group = group, .queued = count.queued, .passed = position});
    if (position >= awaited) rank.groups.back().waits_in = awaited;
  }
  added.members = RankSet(std::move(ranks));
}

// Whether a send that the GPU has reached, and whose receive the peer's has not, holds up its rank.
bool is_send_unfinished(const CountedMember& sender, const PeerCount& peer, SmallSends small_sends) {
  if (peer.sending_bytes == 0) return false;  // a later launch has been reached
  if (peer.sending_bytes > kLargestBufferedSend) return true;
  const bool has_gone_on = is_held_up_by_itself(*sender.process) && !has_unreached_call(*sender.process);
  return small_sends == SmallSends::wait && !has_gone_on;
}

void add_transfers(const CountedMembers& members, int group, SmallSends small_sends, Positions& positions) {
  const bool by_markers = is_marked(members);
  const auto sent = [&](const PeerCount& peer) { return peer.sent - (by_markers ? peer.unreached_sends : 0); };
  const auto received = [&](const PeerCount& peer) {
    return peer.received - (by_markers ? peer.unreached_receives : 0);
  };
  for (const CountedMember& member : members) {
    for (const PeerCount& mine : member.count->peers) {
      const auto peer =
          std::ranges::lower_bound(members, mine.rank, {}, [](const CountedMember& m) { return m.count->rank; });
      if (peer == members.end() || peer->count->rank != mine.rank) continue;
      RankPosition& rank = positions.ranks[member.rank];
      const auto found = std::ranges::find(peer->count->peers, member.count->rank, &PeerCount::rank);
      if (found == peer->count->peers.end() && peer->count->has_more_peers) {
        rank.may_wait_unseen = true;
        continue;
      }
      const PeerCount theirs = found == peer->count->peers.end() ? PeerCount() : *found;
      const bool is_receive = received(mine) > sent(theirs);
      const bool is_send =
          sent(mine) > received(theirs) && (!by_markers || is_send_unfinished(member, mine, small_sends));
      if (!is_receive && !is_send) continue;
      rank.is_waiting = true;
      rank.transfers.push_back(
          {.group = group,
           .peer = peer->rank,
           .is_receive = is_receive,
           .is_sure = !member.count->in_graphs && !peer->count->in_graphs && !is_switched_off(*peer),
           .is_queued_by_peer = is_receive ? theirs.sent > sent(theirs) : theirs.received > received(theirs),
           .bytes = is_receive ? mine.receiving_bytes : mine.sending_bytes});
    }
  }
}

// 0 if the members agree on all of the recent collectives.
std::int64_t first_difference(const CountedMembers& members) {
  const CommunicatorCount& reference =
      *std::ranges::max(members, {}, [](const CountedMember& m) { return last_listed(*m.count); }).count;
  std::int64_t first = 0;
  for (const CountedMember& member : members) {
    const CommunicatorCount& count = *member.count;
    if (last_listed(count) == last_listed(reference) && count.recent == reference.recent) continue;
    for (std::int64_t number = last_listed(count);
         !recent_at(count, number).empty() && !recent_at(reference, number).empty(); --number) {
      if (recent_at(count, number) != recent_at(reference, number) && (first == 0 || number < first)) first = number;
    }
  }
  return first;
}

}  // namespace

bool is_whole(const CountedMembers& members) { return std::ssize(members) >= members.front().count->size; }

bool has_kernel_events(const CountedMembers& members) {
  return std::ranges::all_of(members, [](const CountedMember& member) { return member.process->kernel_events; });
}

bool runs_nccl_kernel(const RankActivity& rank) {
  return std::ranges::any_of(rank.communicators, [](const CommunicatorCount& c) { return c.started > c.finished; });
}

std::int64_t most_reached(const CountedMembers& members) {
  return std::ranges::max(members, {}, [](const CountedMember& m) { return m.count->reached(); }).count->reached();
}

std::int64_t bytes_of(const CountedMembers& members, std::int64_t number) {
  for (const CountedMember& member : members) {
    const std::int64_t from_end = member.count->reached() - number;
    if (from_end >= 0 && from_end < std::ssize(member.count->bytes)) return member.count->bytes.rbegin()[from_end];
  }
  return 0;
}

Call collective_of(const CountedMembers& members, std::int64_t number) {
  const auto knows =
      std::ranges::find_if(members, [&](const CountedMember& m) { return !recent_at(*m.count, number).empty(); });
  return decode_collective(knows == members.end() ? "" : recent_at(*knows->count, number), number);
}

Positions positions_from_counters(std::size_t ranks, std::span<const CountedMembers> communicators,
                                  SmallSends small_sends) {
  Positions positions{.ranks = std::vector<RankPosition>(ranks)};
  for (std::size_t rank = 0; rank < ranks; ++rank) positions.ranks[rank].rank = static_cast<int>(rank);
  for (const CountedMembers& members : communicators) {
    add_transfers(members, static_cast<int>(positions.groups.size()), small_sends, positions);
    add_collectives(members, positions);
  }
  return positions;
}

Claims claims_from_counters(const CountedMembers& members) {
  const std::int64_t number = counts_alike(members) ? first_difference(members) : 0;
  if (number <= 0) return {};
  Claims claims;
  std::vector<Claim>& calls = claims[{number, ""}];
  for (const CountedMember& member : members) {
    const std::string_view recent = recent_at(*member.count, number);
    if (recent.empty()) continue;
    const bool is_in_call = member.process->stack && member.process->stack->state == Stack::State::waiting;
    calls.push_back({.rank = member.rank,
                     .call = decode_collective(recent, number),
                     .shape = std::string(recent.substr(1)),
                     .has_left_loop = is_in_call || is_held_up_by_itself(*member.process)});
  }
  return claims;
}

}  // namespace whichrank::waits
