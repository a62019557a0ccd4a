// A rank that has queued fewer calls than its peers is awaited. One that has queued more waits.

#include "lib/waits/from_counters.h"

#include <algorithm>
#include <array>

#include "lib/model/counter_file.h"
#include "lib/waits/stacks.h"

namespace whichrank::waits {
namespace {

// In the order of counter_file::Call.
constexpr std::array kCollectiveNames = {"BROADCAST", "REDUCE", "ALLGATHER", "REDUCESCATTER", "ALLREDUCE"};

// The two characters for the collective with this number; empty if they are not among the recent.
std::string_view recent_at(const CommunicatorCount& count, std::int64_t number) {
  const std::int64_t from_end = 2 * (count.queued - number + 1);
  if (number > count.queued || from_end > std::ssize(count.recent)) return {};
  return std::string_view(count.recent).substr(count.recent.size() - from_end, 2);
}

Call decode_collective(std::string_view recent, std::int64_t number) {
  const std::size_t kind = recent.empty() ? kCollectiveNames.size() : static_cast<unsigned char>(recent[0] - '0');
  return {kind == counter_file::kBroadcast ? Call::Type::broadcast : Call::Type::other,
          kind < kCollectiveNames.size() ? kCollectiveNames.at(kind) : "collective", number};
}

std::int64_t queued_by(const CountedMember& member) { return member.count->queued; }

// NCCL reports a CUDA graph's replays only on ranks that use the network, unless kernel events are on.
bool counts_alike(const CountedMembers& members) {
  return std::ranges::none_of(members, [](const CountedMember& m) { return m.count->in_graphs; }) ||
         has_kernel_events(members);
}

void add_collectives(const CountedMembers& members, Positions& positions) {
  const int group = static_cast<int>(positions.groups.size());
  Group& added =
      positions.groups.emplace_back(Group{.is_whole = is_whole(members), .counts_alike = counts_alike(members)});
  const std::int64_t least = queued_by(std::ranges::min(members, {}, queued_by));
  const std::int64_t most = most_queued(members);
  // Where ranks count differently, any that lacks the last call may be the one that is awaited.
  const std::int64_t awaited = added.counts_alike ? least + 1 : most;
  std::vector<int> ranks;
  for (const CountedMember& member : members) {
    const std::int64_t queued = queued_by(member);
    RankPosition& rank = positions.ranks[member.rank];
    rank.is_waiting |= queued > least;
    rank.may_wait_unseen |= !added.is_whole || member.count->has_more_peers || member.is_truncated;
    if (least == most) continue;
    ranks.push_back(member.rank);
    rank.groups.push_back({.group = group, .queued = queued, .passed = queued});
    if (queued >= awaited) rank.groups.back().waits_in = awaited;
  }
  added.members = RankSet(std::move(ranks));
}

void add_transfers(const CountedMembers& members, int group, Positions& positions) {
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
      if (mine.received <= theirs.sent && mine.sent <= theirs.received) continue;
      rank.is_waiting = true;
      rank.transfers.push_back({.group = group,
                                .peer = peer->rank,
                                .is_receive = mine.received > theirs.sent,
                                .is_sure = !member.count->in_graphs && !peer->count->in_graphs});
    }
  }
}

// 0 if the members agree on all of the recent collectives.
std::int64_t first_difference(const CountedMembers& members) {
  const CommunicatorCount& reference = *std::ranges::max(members, {}, queued_by).count;
  std::int64_t first = 0;
  for (const CountedMember& member : members) {
    const CommunicatorCount& count = *member.count;
    if (count.queued == reference.queued && count.recent == reference.recent) continue;
    for (std::int64_t number = count.queued; !recent_at(count, number).empty() && !recent_at(reference, number).empty();
         --number) {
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

std::int64_t most_queued(const CountedMembers& members) { return queued_by(std::ranges::max(members, {}, queued_by)); }

Call collective_of(const CountedMembers& members, std::int64_t number) {
  const auto knows =
      std::ranges::find_if(members, [&](const CountedMember& m) { return !recent_at(*m.count, number).empty(); });
  return decode_collective(knows == members.end() ? "" : recent_at(*knows->count, number), number);
}

Positions positions_from_counters(std::size_t ranks, std::span<const CountedMembers> communicators) {
  Positions positions{.ranks = std::vector<RankPosition>(ranks)};
  for (std::size_t rank = 0; rank < ranks; ++rank) positions.ranks[rank].rank = static_cast<int>(rank);
  for (const CountedMembers& members : communicators) {
    add_transfers(members, static_cast<int>(positions.groups.size()), positions);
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
