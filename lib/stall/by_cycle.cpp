// Where every awaited rank waits too, some of them wait for each other. Only the GPUs' positions can show that.

#include <algorithm>
#include <map>

#include "lib/stall/standstill.h"

namespace whichrank::stall {
namespace {

// A graph whose first nodes are the ranks, and whose others are the waits, so that its size is linear in the job's.
using WaitEdges = std::vector<std::vector<int>>;

// Marks all that `start` leads to, and is not marked yet.
void mark_from(const WaitEdges& edges, int start, std::vector<bool>& is_marked) {
  std::vector<int> open{start};
  is_marked[start] = true;
  while (!open.empty()) {
    const int node = open.back();
    open.pop_back();
    for (const int next : edges[node]) {
      if (!is_marked[next]) open.push_back(next);
      is_marked[next] = true;
    }
  }
}

// Ranks that wait for each other and for nobody else, in order; empty if every chain of waits has an end.
std::vector<int> closed_cycle(const Lags& lags) {
  const int ranks = static_cast<int>(lags.ranks.size());
  WaitEdges forward(ranks + lags.waits.size());
  WaitEdges backward(forward.size());
  const auto link = [&](int from, int to) {
    forward[from].push_back(to);
    backward[to].push_back(from);
  };
  for (int index = 0; index < std::ssize(lags.waits); ++index) {
    for (const int waiter : lags.waits[index].waiters) link(waiter, ranks + index);
    for (const int absent : lags.waits[index].absent) link(ranks + index, absent);
  }
  std::vector<bool> is_marked(forward.size());
  for (int rank = 0; rank < ranks; ++rank) {
    if (forward[rank].empty()) mark_from(backward, rank, is_marked);
  }
  // Of the rest, the last rank from which a backward search must start leads to no earlier one.
  int last = -1;
  for (int rank = 0; rank < ranks; ++rank) {
    if (!is_marked[rank]) mark_from(backward, last = rank, is_marked);
  }
  if (last < 0) return {};
  std::vector<bool> is_in_cycle(forward.size());
  mark_from(forward, last, is_in_cycle);
  std::vector<int> cycle;
  for (int rank = 0; rank < ranks; ++rank) {
    if (is_in_cycle[rank]) cycle.push_back(rank);
  }
  return cycle;
}

// The ranks that wait in one kind of call of one communicator.
struct CycleSide {
  AwaitedCall awaited;
  std::vector<int> ranks;
};

// The largest first. A rank that waits in several calls counts for its receive or collective, and not for its send.
std::vector<CycleSide> sides_of(const JobRanks& job, const Lags& lags, const std::vector<int>& cycle) {
  std::map<int, const waits::Wait*> by_rank;
  for (const waits::Wait& wait : lags.waits) {
    for (const int rank : wait.waiters) {
      if (!std::ranges::binary_search(cycle, rank)) continue;
      const waits::Wait*& kept = by_rank[rank];
      if (kept == nullptr || (kept->transfer && !kept->transfer->is_receive)) kept = &wait;
    }
  }
  std::map<const waits::Wait*, std::vector<int>> by_wait;
  for (const auto& [rank, wait] : by_rank) by_wait[wait].push_back(rank);
  std::map<std::pair<std::string, int>, CycleSide> by_call;
  for (const auto& [wait, ranks] : by_wait) {
    AwaitedCall awaited = call_of(job, *wait);
    CycleSide& side = by_call[{awaited.call.name, wait->transfer ? -1 : wait->group}];
    if (side.ranks.empty()) side.awaited = std::move(awaited);
    side.ranks.insert(side.ranks.end(), ranks.begin(), ranks.end());
  }
  std::vector<CycleSide> sides;
  for (auto& [call, side] : by_call) {
    std::ranges::sort(side.ranks);
    side.awaited.waiters = side.ranks;
    sides.push_back(std::move(side));
  }
  std::ranges::stable_sort(sides, std::greater(), [](const CycleSide& side) { return side.ranks.size(); });
  return sides;
}

}  // namespace

std::optional<Standstill> standstill_by_cycle(const JobRanks& job, const Lags& lags) {
  const std::vector<int> cycle = closed_cycle(lags);
  const auto is_known = [&](int index) { return lags.ranks[index].is_gpu_known; };
  if (cycle.empty() || !job.has_every_rank || !std::ranges::all_of(cycle, is_known)) return std::nullopt;

  const std::vector<CycleSide> sides = sides_of(job, lags, cycle);
  Standstill found{.kind = Standstill::Kind::deadlock};
  found.set_call(sides.front().awaited);
  if (sides.size() == 1) {
    found.culprits = cycle;
  } else {
    found.culprits_call = sides[1].awaited.call;
    found.suspects = cycle;
    if (2 * sides.front().ranks.size() > cycle.size()) {
      found.kind = Standstill::Kind::mismatch;
      found.suspects.clear();
      std::ranges::set_difference(cycle, sides.front().ranks, std::back_inserter(found.culprits));
    }
  }
  found.add_waiting(job, lags);
  return found;
}

}  // namespace whichrank::stall
