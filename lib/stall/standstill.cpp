#include "lib/stall/standstill.h"

#include <algorithm>

namespace whichrank::stall {
namespace {

// With nobody to name there is no hurry, and most such standstills are a large transfer or a checkpoint.
constexpr Seconds kLeastWithoutCulprit = 30s;

bool waits_for_request(const RankActivity& rank) { return rank.stack && rank.stack->state == Stack::State::idle; }

bool any_waits_for_request(const JobRanks& job) {
  const auto did_when_last_heard = [](const PodActivity* pod) {
    return pod->silence->last != nullptr &&
           std::ranges::any_of(pod->silence->last->activity().ranks, waits_for_request);
  };
  return std::ranges::any_of(job.ranks, [](const JobRanks::Rank& rank) { return waits_for_request(*rank.seen); }) ||
         std::ranges::any_of(job.silent_pods, did_when_last_heard);
}

bool may_be_first_rank(const JobRanks::Rank& rank) {
  return rank.number.value_or(0) == 0 ||
         std::ranges::any_of(rank.seen->communicators, [](const CommunicatorCount& count) { return count.rank == 0; });
}

// Between requests a server's workers wait for its first rank to hand them the next.
bool may_be_idle(const JobRanks& job, const Standstill& found, const JobContext& context) {
  if (found.kind == Standstill::Kind::gpu || found.kind == Standstill::Kind::link) return false;
  const bool may_await_request = context.may_idle && found.call.type != Call::Type::other;
  if (found.kind == Standstill::Kind::silent) {
    // The last call that was counted may have ended long ago.
    const auto is_inside_call = [](const JobRanks::Rank& rank) {
      return rank.is_in_state(Stack::State::waiting) || runs_nccl_kernel(*rank.seen);
    };
    if (std::ranges::none_of(job.ranks, is_inside_call)) return context.may_idle || any_waits_for_request(job);
    return may_await_request || (found.call.type != Call::Type::other && any_waits_for_request(job));
  }
  if (found.culprits.empty()) return context.may_idle || any_waits_for_request(job);
  const auto any_culprit = [&](const auto& test) {
    return std::ranges::any_of(found.culprits, [&](int index) { return test(job.ranks[index]); });
  };
  if (any_culprit([](const JobRanks::Rank& rank) { return waits_for_request(*rank.seen); })) return true;
  return may_await_request && any_culprit(may_be_first_rank) &&
         !any_culprit([](const JobRanks::Rank& rank) { return rank.is_in_state(Stack::State::frozen); });
}

// "Idle" is good news, so it needs every rank, and no wait but for the next request.
bool is_seen_idle(const JobRanks& job, const std::optional<Standstill>& found, const JobContext& context) {
  const auto is_still = [](const JobRanks::Rank& rank) {
    // Counters alone cannot tell an idle server from a frozen one.
    if (rank.seen->has_exited || rank.stack() == nullptr || rank.is_in_state(Stack::State::frozen)) return false;
    return rank.activity().is_overdue || rank.stack()->is_settled || waits_for_request(*rank.seen);
  };
  if (job.ranks.empty() || !job.has_every_rank || job.has_pod_without_ranks) return false;
  if (!std::ranges::all_of(job.ranks, is_still)) return false;
  if (any_waits_for_request(job)) return true;
  return context.may_idle && (!found || found->call.type != Call::Type::other);
}

std::optional<Standstill> strongest_standstill(const JobRanks& job, const JobContext& context,
                                               std::optional<SteadyTime> counted_at) {
  std::optional<Standstill> found = counted_at ? standstill_by_counters(job, *counted_at) : std::nullopt;
  const auto is_explained = [&] {
    return found && (!found->culprits.empty() || found->kind == Standstill::Kind::mismatch);
  };
  if (is_explained()) return found;
  std::optional<Standstill> by_stacks = standstill_by_stacks(job, context);
  if (by_stacks && (!found || !by_stacks->culprits.empty())) found = std::move(by_stacks);
  if (is_explained()) return found;
  std::optional<Standstill> by_silence = standstill_by_silence(job, context, counted_at);
  return by_silence && (!found || by_silence->kind == Standstill::Kind::silent) ? by_silence : found;
}

}  // namespace

Stillness find_standstill(const JobRanks& job, const JobContext& context) {
  std::optional<SteadyTime> counted_at;
  SteadyTime seen_until = SteadyTime::max();
  for (const JobRanks::Rank& rank : job.ranks) {
    if (!rank.counted_at()) continue;
    if (!rank.activity().is_overdue) return {};
    counted_at = std::max(counted_at, rank.counted_at());
    seen_until = std::min(seen_until, rank.at());
  }
  // Counts from before another pod's last move are of another moment, and would blame a victim.
  if (counted_at && seen_until < *counted_at) return {};

  std::optional<Standstill> found = strongest_standstill(job, context, counted_at);
  if (!found || may_be_idle(job, *found, context)) return {.is_idle = is_seen_idle(job, found, context)};

  if (!job.has_stepped && !context.printed_at) {
    // In start-up one rank may prepare the data for an hour. That is a stall only while its own stack stands still.
    for (const int index : found->culprits) {
      if (job.ranks[index].stack() != nullptr) found->since = std::max(found->since, job.ranks[index].stack_since());
    }
  }
  const auto latest = std::ranges::max_element(job.ranks, {}, &JobRanks::Rank::at);
  const bool is_explained =
      !found->culprits.empty() || found->kind == Standstill::Kind::mismatch || found->kind == Standstill::Kind::silent;
  if (!is_explained && latest->at() - found->since < kLeastWithoutCulprit) return {};
  return {.standstill = std::move(found)};
}

}  // namespace whichrank::stall
