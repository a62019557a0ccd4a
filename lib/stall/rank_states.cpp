#include "lib/stall/rank_states.h"

#include <algorithm>

#include "lib/stall/activity_tracker.h"

namespace whichrank::stall {
namespace {

constexpr int kHeartbeatsOfFreshReport = 3;
constexpr Seconds kLongestWaitOfMovingRank = 30s;  // for its next call, while other ranks of its pod make theirs
constexpr Seconds kFreshStackAge = 20s;            // stacks are read at least every 15 s

bool is_settled_in_call(const JobRanks::Rank& rank) {
  return rank.is_in_state(Stack::State::waiting) && rank.stack()->is_settled;
}

// Empty unless the rank was moving when it was last looked at.
std::optional<SteadyTime> last_move(const JobRanks::Rank& rank) {
  if (rank.counted_at()) return rank.activity().is_overdue ? std::nullopt : rank.stopped_at();
  const Stack* stack = rank.stack();
  const bool changes = stack != nullptr && !stack->key.empty() && !stack->is_settled &&
                       stack->state != Stack::State::frozen && stack->age <= kFreshStackAge;
  return changes ? std::optional(rank.stack_since()) : std::nullopt;
}

// When the last of the ranks that stand still stopped.
std::optional<SteadyTime> last_stop(const JobRanks& job) {
  std::optional<SteadyTime> stop;
  for (const JobRanks::Rank& rank : job.ranks) {
    if (rank.activity().is_overdue) {
      stop = std::max(stop, rank.counted_at());
    } else if (!rank.counted_at() && is_settled_in_call(rank)) {
      stop = std::max(stop, std::optional(rank.stack_since()));
    }
  }
  return stop;
}

}  // namespace

std::vector<RankGroup::State> rank_states(const JobRanks& job, const Stillness& stillness, const JobContext& context,
                                          SteadyTime now) {
  using RankState = RankGroup::State;
  std::vector<std::optional<RankState>> in_standstill(job.ranks.size());
  if (const std::optional<Standstill>& found = stillness.standstill) {
    if (found->scope == Standstill::Scope::whole) std::ranges::fill(in_standstill, RankState::waiting);
    for (const int index : found->waiting) in_standstill[index] = RankState::waiting;
    for (const int index : found->culprits)
      in_standstill[index] = found->may_be_harmless ? RankState::late : RankState::stuck;
  }
  const std::optional<SteadyTime> stop = last_stop(job);
  const bool has_still_rank = std::ranges::any_of(
      job.ranks, [](const JobRanks::Rank& rank) { return rank.activity().is_overdue || rank.seen->still_for > 0s; });
  // Counts can be compared only while they do not change, and only with a report of the same moment.
  const auto is_comparable = [&](const JobRanks::Rank& rank) { return rank.is_still() || rank.counted_at() > stop; };
  const bool can_compare = !stillness.standstill && has_still_rank && std::ranges::all_of(job.ranks, is_comparable);
  const std::vector<Lag> lags = can_compare ? Lags(job).ranks : std::vector<Lag>();
  const auto state_of = [&](std::size_t index) {
    const JobRanks::Rank& rank = job.ranks[index];
    if (in_standstill[index]) return *in_standstill[index];
    if (rank.seen->has_exited) return RankState::idle;
    if (now - rank.at() > kHeartbeatsOfFreshReport * context.heartbeat) return RankState::unknown;
    if (stillness.is_idle || rank.is_in_state(Stack::State::idle)) return RankState::idle;
    // A report from before its peers stopped does not show that this rank has gone on without them.
    const std::optional<SteadyTime> moved = last_move(rank);
    const bool is_left_behind = rank.seen->still_for > 0s &&
                                rank.counted_at() > *rank.stopped_at() + kLeftBehindAfter &&
                                rank.seen->still_for > kLongestWaitOfMovingRank;
    if (moved && !is_left_behind && (!stop || *moved > *stop + ActivityTracker::kLeastPatience))
      return RankState::moving;
    const bool waits = is_settled_in_call(rank) || (!lags.empty() && lags[index].waits);
    return waits ? RankState::waiting : RankState::unknown;
  };
  std::vector<RankState> states;
  states.reserve(job.ranks.size());
  for (std::size_t index = 0; index < job.ranks.size(); ++index) states.push_back(state_of(index));
  return states;
}

}  // namespace whichrank::stall
