// Where counters are equal or absent, as in start-up, under Gloo or in a CUDA graph, the stack that differs names the
// rank.

#include <algorithm>
#include <map>

#include "lib/stall/standstill.h"

namespace whichrank::stall {
namespace {

using State = Stack::State;

SteadyTime confirmed_at(const JobRanks::Rank& rank) { return rank.at() - rank.stack()->age; }

// The latest moment since which all of these ranks are known to have stood where they are.
SteadyTime still_since(const JobRanks& job, const std::vector<int>& places, const JobContext& context) {
  SteadyTime since = context.printed_at.value_or(SteadyTime::min());
  for (const int place : places)
    since = std::max(since, confirmed_at(job.ranks[place]) - job.ranks[place].stack()->unchanged_for);
  return since;
}

// A graph's replays over NVLink pass no counter, and a healthy job can spend nearly all its time on one line.
bool may_move_unseen(const JobRanks::Rank& rank) {
  const bool in_graphs = std::ranges::any_of(rank.seen->communicators, &CommunicatorCount::in_graphs);
  return in_graphs && !rank.seen->kernel_events && rank.stack()->state == State::unknown;
}

}  // namespace

Call commonest_call(const JobRanks& job, const std::vector<int>& indices) {
  std::map<std::string_view, int> votes;
  for (const int index : indices) {
    if (job.ranks[index].is_in_state(State::waiting)) ++votes[job.ranks[index].stack()->call];
  }
  if (votes.empty()) return {};
  return Call::of_function(std::ranges::max_element(votes, {}, [](const auto& vote) { return vote.second; })->first);
}

bool settled_means_still(const JobRanks& job, const JobContext& context) {
  const auto waits = [](const JobRanks::Rank& rank) { return rank.is_in_state(State::waiting); };
  const bool has_counted = job.has_stepped && std::ranges::none_of(job.ranks, may_move_unseen);
  return has_counted || context.printed_at || std::ranges::all_of(job.ranks, waits);
}

std::optional<Standstill> standstill_by_stacks(const JobRanks& job, const JobContext& context) {
  std::vector<int> waiting;  // in a call that is known to wait for peers
  std::vector<int> held_up;
  std::vector<int> others;
  bool all_settled = true;
  bool all_seen = job.has_every_rank;
  for (int place = 0; place < std::ssize(job.ranks); ++place) {
    const JobRanks::Rank& rank = job.ranks[place];
    all_seen &= rank.stack() != nullptr;
    if (rank.stack() == nullptr) continue;
    all_settled &= rank.stack()->is_settled;
    if (rank.stack()->state != State::waiting) {
      (is_held_up_by_itself(rank) ? held_up : others).push_back(place);
    } else if (rank.stack()->is_settled) {
      waiting.push_back(place);
    } else {
      all_seen = false;
    }
  }

  Standstill found;
  if (!waiting.empty()) {
    found = {.culprits = held_up, .waiting = waiting, .call = commonest_call(job, waiting)};
    // A rank that has settled elsewhere may wait in native code for the very ranks that we know to wait.
    const auto runs_on = [&](int place) { return !job.ranks[place].stack()->is_settled; };
    const bool stand_out = others.size() < waiting.size() || std::ranges::all_of(others, runs_on);
    if (held_up.empty() && all_seen && !job.has_pod_without_ranks && stand_out) found.culprits = others;
  } else if (all_settled && all_seen && !others.empty()) {
    found = {.culprits = held_up, .waiting = others};
  }
  if (is_minority(found.culprits.size(), job)) {
    found.since = still_since(job, found.waiting, context);
    const auto is_known_since = [&](int place) { return confirmed_at(job.ranks[place]) > found.since; };
    const bool overlap =
        std::ranges::all_of(found.culprits, is_known_since) && std::ranges::all_of(found.waiting, is_known_since);
    return overlap ? std::optional(found) : std::nullopt;
  }

  if (job.ranks.empty() || !all_settled || !all_seen) return std::nullopt;
  const bool all_wait = waiting.size() == job.ranks.size();
  if (!settled_means_still(job, context)) return std::nullopt;
  found = {.kind = Standstill::Kind::alike};
  for (int place = 0; place < std::ssize(job.ranks); ++place) found.waiting.push_back(place);
  if (all_wait) found.call = commonest_call(job, waiting);
  found.since = still_since(job, found.waiting, context);
  return found;
}

}  // namespace whichrank::stall
