// Where counters are equal or absent, as in start-up, under Gloo or in a CUDA graph, the stack that differs names the
// rank.

#include <algorithm>
#include <map>
#include <numeric>

#include "lib/stall/standstill.h"
#include "lib/waits/stacks.h"

namespace whichrank::stall {
namespace {

using State = Stack::State;

SteadyTime confirmed_at(const JobRanks::Rank& rank) { return rank.at() - rank.stack()->age; }

// The latest moment since which all of these ranks are known to have stood where they are.
SteadyTime still_since(const JobRanks& job, const std::vector<int>& indices, const JobContext& context) {
  SteadyTime since = context.printed_at.value_or(SteadyTime::min());
  for (const int index : indices) since = std::max(since, job.ranks[index].stack_since());
  return since;
}

// A healthy job can spend nearly all its time on one line that waits for the GPU, and make calls that pass no counter:
// a graph's replays over NVLink, symmetric memory before NCCL 2.28, or any once the events are switched off.
bool may_move_unseen(const JobRanks::Rank& rank) {
  if (rank.stack()->is_uncounted) return true;
  if (rank.stack()->state != State::unknown || waits::has_unreached_call(*rank.seen)) return false;
  return std::ranges::any_of(rank.seen->communicators, [&](const CommunicatorCount& count) {
    if (waits::runs_nccl_kernel(*rank.seen)) return false;
    return !count.sees_every_call || (count.in_graphs && !rank.seen->kernel_events);
  });
}

}  // namespace

Call commonest_call(const JobRanks& job, const std::vector<int>& indices) {
  std::map<std::string_view, int> votes;
  for (const int index : indices) {
    if (job.ranks[index].is_in_state(State::waiting)) ++votes[job.ranks[index].stack()->call];
  }
  if (votes.empty()) return {};
  return waits::call_from_function(
      std::ranges::max_element(votes, {}, [](const auto& vote) { return vote.second; })->first);
}

bool settled_means_still(const JobRanks& job, const JobContext& context) {
  const auto is_in_call = [](const JobRanks::Rank& rank) { return rank.is_in_state(State::waiting); };
  const bool has_counted = job.has_stepped && std::ranges::none_of(job.ranks, may_move_unseen);
  return has_counted || context.printed_at || std::ranges::all_of(job.ranks, is_in_call);
}

std::optional<Standstill> standstill_by_stacks(const JobRanks& job, const JobContext& context) {
  std::vector<waits::RankPosition> positions;
  positions.reserve(job.ranks.size());
  for (const JobRanks::Rank& rank : job.ranks)
    positions.push_back(waits::position_from_stack(static_cast<int>(positions.size()), *rank.seen));
  const waits::StackComparison stacks = waits::compare_stacks(positions, job.has_every_rank);

  // A pod whose stacks are not read may hold the rank that all of these wait for.
  if (!stacks.odd.empty() && !(stacks.is_by_elimination && job.has_pod_without_ranks)) {
    Standstill found{.culprits = stacks.odd,
                     .waiting = stacks.waiting,
                     .call = commonest_call(job, stacks.waiting),
                     .since = still_since(job, stacks.waiting, context)};
    const auto is_known_since = [&](int index) { return confirmed_at(job.ranks[index]) > found.since; };
    const bool overlap =
        std::ranges::all_of(found.culprits, is_known_since) && std::ranges::all_of(found.waiting, is_known_since);
    return overlap ? std::optional(found) : std::nullopt;
  }

  if (job.ranks.empty() || !stacks.is_all_settled || !settled_means_still(job, context)) return std::nullopt;
  Standstill found{.kind = Standstill::Kind::alike, .waiting = std::vector<int>(job.ranks.size())};
  std::iota(found.waiting.begin(), found.waiting.end(), 0);
  if (stacks.waiting.size() == job.ranks.size()) found.call = commonest_call(job, found.waiting);
  found.since = still_since(job, found.waiting, context);
  return found;
}

}  // namespace whichrank::stall
