#include "lib/stall/standstill.h"

#include <algorithm>

#include "lib/stall/pace.h"
#include "lib/waits/stacks.h"

namespace whichrank::stall {
namespace {

// With nobody to name there is no hurry, and most such standstills are a large transfer or a checkpoint.
constexpr Seconds kLeastWithoutCulprit = 30s;
constexpr Seconds kLeastUndecided = 4s;  // by then native frames have shown whether the suspects wait for their GPUs
constexpr Seconds kLongestInspectionWait = 3s;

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

// Between requests a server's workers wait for its first rank to hand them the next, in a broadcast or a receive.
// A rank that is awaited in any other call is not idle, whatever loop it is in.
bool may_be_idle(const JobRanks& job, const Standstill& found, const JobContext& context) {
  using Kind = Standstill::Kind;
  if (found.kind == Kind::gpu || found.kind == Kind::link || found.kind == Kind::deadlock) return false;
  const bool may_await_request = found.call.type != Call::Type::other;
  if (found.kind == Kind::silent) {
    // The last call that was counted may have ended long ago.
    const auto is_inside_call = [](const JobRanks::Rank& rank) {
      return rank.is_in_state(Stack::State::waiting) || waits::runs_nccl_kernel(*rank.seen);
    };
    return (may_await_request || std::ranges::none_of(job.ranks, is_inside_call)) &&
           (context.may_idle || any_waits_for_request(job));
  }
  if (found.culprits.empty()) return context.may_idle || (may_await_request && any_waits_for_request(job));
  const auto any_culprit = [&](const auto& test) {
    return std::ranges::any_of(found.culprits, [&](int index) { return test(job.ranks[index]); });
  };
  const auto serves = [&](const JobRanks::Rank& rank) {
    const bool may_send_request = may_be_first_rank(rank) || found.call.type != Call::Type::broadcast;
    return waits_for_request(*rank.seen) && !rank.stack()->is_training && may_send_request;
  };
  if (!may_await_request) return false;
  if (any_culprit(serves)) return true;
  return context.may_idle && any_culprit(may_be_first_rank) &&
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
  return (context.may_idle || any_waits_for_request(job)) && (!found || found->call.type != Call::Type::other);
}

bool is_explained(const std::optional<Standstill>& found) {
  using Kind = Standstill::Kind;
  return found && (!found->culprits.empty() || found->kind == Kind::mismatch || found->kind == Kind::deadlock);
}

// Ranks of other groups may stop and go on again and again, so only those of the wait itself date it.
// False if one of them was last seen before another stopped, since counts of different moments would blame a victim.
bool date_by_own_ranks(const JobRanks& job, Standstill& found) {
  found.since = SteadyTime::min();
  found.seen_until = SteadyTime::max();
  for (const std::vector<int>* indices :
       {&found.culprits, &found.suspects, found.in_call.empty() ? &found.waiting : &found.in_call}) {
    for (const int index : *indices) {
      const JobRanks::Rank& rank = job.ranks[index];
      found.seen_until = std::min(found.seen_until, rank.at());
      if (!rank.seen->has_exited && rank.stopped_at()) found.since = std::max(found.since, *rank.stopped_at());
    }
  }
  return found.since != SteadyTime::min() && found.seen_until >= found.since;
}

std::optional<Standstill> strongest_standstill(const JobRanks& job, const JobContext& context,
                                               std::optional<SteadyTime> counted_at) {
  std::optional<Standstill> found = counted_at ? standstill_by_counters(job, *counted_at) : std::nullopt;
  if (is_explained(found)) {
    if (!date_by_own_ranks(job, *found)) found->since = *counted_at;
    return found;
  }
  std::optional<Standstill> by_stacks = standstill_by_stacks(job, context);
  if (by_stacks && (!found || !by_stacks->culprits.empty())) found = std::move(by_stacks);
  if (is_explained(found)) return found;
  std::optional<Standstill> by_silence = standstill_by_silence(job, context, counted_at);
  return by_silence && (!found || by_silence->kind == Standstill::Kind::silent) ? by_silence : found;
}

// Whether the ranks that others wait for may yet arrive by themselves, and what they work on.
void weigh_harm(const JobRanks& job, const JobContext& context, Standstill& found) {
  using Kind = Standstill::Kind;
  // A stage's GPU is often awaited while it computes, which is no more than a long step.
  const bool is_of_stage = found.call.name == "SEND" || found.call.name == "RECV";
  if (found.kind == Kind::gpu) found.may_be_harmless = is_of_stage;
  const std::vector<int>& named = found.kind == Kind::alike ? found.waiting
                                  : found.culprits.empty()  ? found.suspects
                                                            : found.culprits;
  if (named.empty() || (found.kind != Kind::absent && found.kind != Kind::undecided && found.kind != Kind::alike))
    return;
  const JobRanks::Rank& first = job.ranks[named.front()];
  if (first.stack() == nullptr || first.seen->has_exited || first.is_in_state(Stack::State::frozen)) return;
  const bool goes_on = waits::is_working(*first.seen) || first.stack()->wait == Stack::Wait::gpu;
  found.work = first.stack()->work;
  if (found.work == Stack::Work::unknown && goes_on && context.prints_evaluation && context.printed_at > found.since)
    found.work = Stack::Work::evaluation;
  found.may_be_harmless = found.work != Stack::Work::unknown || (goes_on && found.kind != Kind::alike);
}

// Python's frames do not say where a rank is in an event loop, in the driver, or in a program of C++. Its second
// sample, half a second after the first, has its native frames and tasks.
bool awaits_inspection(const JobRanks& job, const Standstill& found) {
  const auto is_unclear = [&](const JobRanks::Rank& rank) {
    const Stack* stack = rank.stack();
    if (stack == nullptr || stack->is_inspected || stack->is_settled || !rank.counted_at()) return false;
    const bool is_in_native_code = stack->state == Stack::State::unknown && stack->wait != Stack::Wait::gpu;
    return (is_in_native_code || stack->state == Stack::State::idle) &&
           rank.at() - found.since < kLongestInspectionWait;
  };
  if (found.kind != Standstill::Kind::absent || found.culprits.empty()) return false;
  // Any such rank may hold the lock.
  if (waits::awaits_file_lock(*job.ranks[found.culprits.front()].seen))
    return std::ranges::any_of(job.ranks, is_unclear);
  return std::ranges::any_of(found.culprits, [&](int index) { return is_unclear(job.ranks[index]); });
}

// While the job is not overdue as a whole, only counters can show a wait, among the ranks that are still.
std::optional<Standstill> find_among_still_ranks(const JobRanks& job, const JobContext& context) {
  const auto is_known_still = [](const JobRanks::Rank& rank) {
    return rank.seen->still_for > 0s || rank.activity().is_overdue;
  };
  if (std::ranges::none_of(job.ranks, is_known_still)) return std::nullopt;
  std::optional<Standstill> found = standstill_by_counters(job, {});
  if (!is_explained(found) || !date_by_own_ranks(job, *found) || may_be_idle(job, *found, context)) return std::nullopt;
  // A rank's stack follows its counts in a moment, and says whether it only waits for a request.
  const auto lacks_stack = [&](int index) {
    return job.ranks[index].stack() == nullptr && !job.ranks[index].seen->has_exited;
  };
  if (std::ranges::any_of(found->culprits, lacks_stack) && found->seen_until - found->since < kLeastUndecided)
    return std::nullopt;
  if (awaits_inspection(job, *found)) return std::nullopt;
  const auto has_gone_on = [&](const JobRanks::Rank& rank) {
    return !rank.seen->has_exited && rank.stopped_at() > found->since + kLeftBehindAfter && !rank.is_still();
  };
  const bool is_partial = std::ranges::any_of(job.ranks, has_gone_on);
  if (!is_partial && !std::ranges::all_of(job.ranks, &JobRanks::Rank::is_still)) return std::nullopt;
  found->scope = is_partial ? Standstill::Scope::partial : Standstill::Scope::early;
  weigh_harm(job, context, *found);
  return found;
}

}  // namespace

void Standstill::set_call(AwaitedCall awaited) {
  call = std::move(awaited.call);
  bytes = awaited.bytes;
  members = std::move(awaited.members);
  in_call = std::move(awaited.waiters);
}

void Standstill::add_waiting(const JobRanks& job, const Lags& lags) {
  for (int index = 0; index < std::ssize(job.ranks); ++index) {
    const bool is_waiting = lags.ranks[index].waits || job.ranks[index].is_in_state(Stack::State::waiting);
    const bool is_named = std::ranges::binary_search(culprits, index) || std::ranges::binary_search(suspects, index);
    if (is_waiting && !is_named) waiting.push_back(index);
  }
}

std::vector<int> stuck_among(const JobRanks& job, std::vector<int> indices) {
  const auto awaits_lock = [&](int index) { return waits::awaits_file_lock(*job.ranks[index].seen); };
  if (!std::ranges::all_of(indices, awaits_lock)) std::erase_if(indices, awaits_lock);
  const auto works = [&](int index) { return waits::is_working(*job.ranks[index].seen); };
  if (!std::ranges::all_of(indices, works)) std::erase_if(indices, works);
  const auto is_with_first = [&](int index) {
    const Stack* stack = job.ranks[index].stack();
    const Stack* first = job.ranks[indices.front()].stack();
    return stack != nullptr && first != nullptr && !stack->place.empty() && stack->place == first->place;
  };
  if (2 * indices.size() > job.ranks.size() && !std::ranges::all_of(indices, is_with_first)) indices.clear();
  return indices;
}

Stillness find_standstill(const JobRanks& job, const JobContext& context) {
  std::optional<SteadyTime> counted_at;
  SteadyTime seen_until = SteadyTime::max();
  for (const JobRanks::Rank& rank : job.ranks) {
    if (!rank.counted_at()) continue;
    if (!rank.activity().is_overdue) return {.standstill = find_among_still_ranks(job, context)};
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
  const auto [earliest, latest] = std::ranges::minmax_element(job.ranks, {}, &JobRanks::Rank::at);
  const Seconds least = is_explained(found) || found->kind == Standstill::Kind::silent ? Seconds::min()
                        : found->kind == Standstill::Kind::undecided                   ? kLeastUndecided
                                                                                       : kLeastWithoutCulprit;
  if (latest->at() - found->since < least || awaits_inspection(job, *found)) return {};
  found->seen_until = earliest->at();
  weigh_harm(job, context, *found);
  return {.standstill = std::move(found)};
}

}  // namespace whichrank::stall
