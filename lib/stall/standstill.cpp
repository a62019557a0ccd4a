#include "lib/stall/standstill.h"

#include <algorithm>

namespace whichrank::stall {
namespace {

// With nobody to name there is no hurry, and most such standstills are a large transfer or a checkpoint.
constexpr Seconds kLeastWithoutCulprit = 30s;

// Between requests a server's workers wait for its first rank to hand them the next.
bool is_idle(const JobRanks& job, const Standstill& found, const JobContext& context) {
  const auto waits_for_request = [](const JobRanks::Rank& rank) {
    return rank.stack() != nullptr && rank.stack()->state == Stack::State::idle;
  };
  const auto is_frozen = [&](int rank) {
    return job.ranks[rank].stack() != nullptr && job.ranks[rank].stack()->state == Stack::State::frozen;
  };
  if (found.kind == Standstill::Kind::gpu || found.kind == Standstill::Kind::link) return false;
  if (found.culprits.empty()) return context.may_idle || std::ranges::any_of(job.ranks, waits_for_request);
  if (std::ranges::any_of(found.culprits, [&](int rank) { return waits_for_request(job.ranks[rank]); })) return true;
  const bool may_hand_out = found.call.empty() || found.call.starts_with("BROADCAST") ||
                            found.call.starts_with("broadcast") || found.call.starts_with("RECV") ||
                            found.call.starts_with("recv");
  return context.may_idle && may_hand_out && std::ranges::none_of(found.culprits, is_frozen);
}

}  // namespace

bool is_held_up_by_itself(const JobRanks::Rank& rank) {
  const Stack* stack = rank.stack();
  return rank.seen->has_exited ||
         (stack != nullptr && (stack->state == Stack::State::busy || stack->state == Stack::State::frozen));
}

bool is_minority(std::size_t some, const JobRanks& job) { return some > 0 && 2 * some <= job.ranks.size(); }

std::optional<Standstill> find_standstill(const JobRanks& job, const JobContext& context) {
  std::optional<SteadyTime> moved_at;
  SteadyTime seen_until = SteadyTime::max();
  for (const JobRanks::Rank& rank : job.ranks) {
    const Activity& activity = rank.pod->reported->activity();
    if (!activity.still_for) continue;
    if (!activity.is_overdue) return std::nullopt;
    moved_at = std::max(moved_at, std::optional(rank.at() - *activity.still_for));
    seen_until = std::min(seen_until, rank.at());
  }
  // Counts from before another pod's last move are of another moment, and would blame a victim.
  if (moved_at && seen_until < *moved_at) return std::nullopt;

  std::optional<Standstill> found = moved_at ? standstill_by_counters(job, *moved_at) : std::nullopt;
  if (!found || (found->culprits.empty() && found->kind != Standstill::Kind::mismatch)) {
    std::optional<Standstill> by_stacks = standstill_by_stacks(job, context);
    if (by_stacks && (!found || !by_stacks->culprits.empty())) found = std::move(by_stacks);
  }
  if (!found || is_idle(job, *found, context)) return std::nullopt;

  if (!job.has_stepped && !context.printed_at) {
    // In start-up one rank may prepare the data for an hour. That is a stall only while its own stack stands still.
    for (const int place : found->culprits) {
      const JobRanks::Rank& rank = job.ranks[place];
      if (rank.stack() != nullptr)
        found->since = std::max(found->since, rank.at() - rank.stack()->age - rank.stack()->unchanged_for);
    }
  }
  const auto latest = std::ranges::max_element(job.ranks, {}, &JobRanks::Rank::at);
  const bool is_unexplained = found->culprits.empty() && found->kind != Standstill::Kind::mismatch;
  if (is_unexplained && latest->at() - found->since < kLeastWithoutCulprit) return std::nullopt;
  return found;
}

}  // namespace whichrank::stall
