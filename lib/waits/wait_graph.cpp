#include "lib/waits/wait_graph.h"

#include <algorithm>
#include <tuple>

namespace whichrank::waits {
namespace {

// Of members to visit, which forged evidence could make endless.
constexpr int kMemberBudget = 4 * kMaxRank;

// Null for a rank that left no evidence.
const RankPosition* find_position(const Positions& positions, int rank) {
  if (rank < std::ssize(positions.ranks) && positions.ranks[rank].rank == rank) return &positions.ranks[rank];
  const auto found = std::ranges::lower_bound(positions.ranks, rank, {}, &RankPosition::rank);
  return found != positions.ranks.end() && found->rank == rank ? &*found : nullptr;
}

const GroupPosition* find_group(const RankPosition& rank, int group) {
  const auto found = std::ranges::find(rank.groups, group, &GroupPosition::group);
  return found == rank.groups.end() ? nullptr : &*found;
}

void find_overtaken(const Positions& positions, WaitGraph& graph) {
  struct Leaders {
    std::int64_t exact = 0;
    std::int64_t inexact = 0;
    std::size_t members = 0;
    std::map<int, std::size_t> stuck;
    std::map<int, std::size_t> trailing;
  };
  std::vector<Leaders> groups(positions.groups.size());
  for (const RankPosition& rank : positions.ranks) {
    for (const GroupPosition& at : rank.groups) {
      Leaders& leaders = groups[at.group];
      std::int64_t& most = at.is_exact ? leaders.exact : leaders.inexact;
      most = std::max(most, at.finished);
      ++leaders.members;
    }
  }
  for (const RankPosition& rank : positions.ranks) {
    for (std::size_t index = 0; index < rank.groups.size(); ++index) {
      const GroupPosition& at = rank.groups[index];
      if (!at.unfinished) continue;
      Leaders& leaders = groups[at.group];
      const std::int64_t finished = std::max(leaders.exact, leaders.inexact <= at.queued ? leaders.inexact : 0);
      if (finished > at.queued || finished < *at.unfinished) continue;
      (finished > *at.unfinished ? leaders.stuck : leaders.trailing)[rank.rank] = index;
    }
  }
  // Only a minority stands out, and each rank's oldest wait is the one to show.
  const auto adopt = [](auto& in_job, const auto& in_group, std::size_t members) {
    if (2 * in_group.size() > members) return;
    for (const auto& [rank, index] : in_group)
      in_job[rank] = std::min(in_job.try_emplace(rank, index).first->second, index);
  };
  for (const Leaders& leaders : groups) {
    adopt(graph.stuck, leaders.stuck, leaders.members);
    adopt(graph.trailing, leaders.trailing, leaders.members);
  }
}

// Without their absent members yet.
std::vector<Wait> gather_waits(const Positions& positions, const std::map<int, std::size_t>& stuck) {
  constexpr int kCollective = -1;
  std::map<std::tuple<int, std::int64_t, int, std::size_t>, Wait> by_call;
  for (const RankPosition& rank : positions.ranks) {
    if (stuck.contains(rank.rank)) continue;
    for (const GroupPosition& at : rank.groups) {
      if (!at.waits_in) continue;
      const Wait wait{.group = at.group, .number = *at.waits_in, .is_sure = positions.groups[at.group].counts_alike};
      by_call.try_emplace({at.group, *at.waits_in, kCollective, 0}, wait).first->second.waiters.push_back(rank.rank);
    }
    for (std::size_t index = 0; index < rank.transfers.size(); ++index) {
      const Transfer& transfer = rank.transfers[index];
      by_call[{transfer.group, transfer.number, rank.rank, index}] = {
          .group = transfer.group, .transfer = transfer, .is_sure = transfer.is_sure, .waiters = {rank.rank}};
    }
  }
  std::vector<Wait> waits;
  waits.reserve(by_call.size());
  for (auto& [call, wait] : by_call) waits.push_back(std::move(wait));
  return waits;
}

bool has_reached(const RankPosition& member, const Wait& wait, const RankPosition& waiter) {
  if (wait.transfer) {
    return std::ranges::any_of(member.transfers, [&](const Transfer& other) {
      return other.peer == waiter.rank && other.is_receive != wait.transfer->is_receive;
    });
  }
  const GroupPosition* at = find_group(member, wait.group);
  if (at == nullptr) return false;
  if (at->waits_in == wait.number) return true;
  return at->passed >= wait.number && (at->is_exact || at->passed <= find_group(waiter, wait.group)->queued);
}

void find_absent(const Positions& positions, const std::vector<int>& members, Wait& wait) {
  const RankPosition& waiter = *find_position(positions, wait.waiters.front());
  wait.is_all_seen = !members.empty() && (wait.transfer || positions.groups[wait.group].is_whole);
  bool were_all_asked = true;
  for (const int rank : members) {
    const RankPosition* member = find_position(positions, rank);
    if (member == nullptr || !member->answers) {
      wait.is_all_seen = false;
      const bool is_frozen = member != nullptr && member->waits_for_nobody();
      were_all_asked &= is_frozen;
      if (is_frozen) wait.frozen.push_back(rank);
    } else if (has_reached(*member, wait, waiter)) {
      continue;
    } else if (member->waits_for_nobody()) {
      wait.idle.push_back(rank);
    }
    wait.absent.push_back(rank);
  }
  if (!were_all_asked) wait.frozen.clear();
}

}  // namespace

WaitGraph build_wait_graph(const Positions& positions) {
  WaitGraph graph;
  find_overtaken(positions, graph);
  graph.waits = gather_waits(positions, graph.stuck);
  int budget = kMemberBudget;
  for (Wait& wait : graph.waits) {
    std::vector<int> members;
    if (wait.transfer) {
      if (wait.transfer->peer >= 0 && wait.transfer->peer <= kMaxRank) members = {wait.transfer->peer};
    } else if (const RankSet& in_group = positions.groups[wait.group].members; in_group.size() <= budget) {
      members = in_group.ranks();
    }
    budget -= static_cast<int>(members.size());
    find_absent(positions, members, wait);
  }
  std::ranges::stable_partition(graph.waits, [&](const Wait& wait) {
    return !wait.idle.empty() || std::ranges::any_of(wait.absent, [&](int rank) { return graph.stuck.contains(rank); });
  });
  return graph;
}

}  // namespace whichrank::waits
