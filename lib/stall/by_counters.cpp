// What counters that stand still say, strongest first: a call that differs, a GPU that is late, a rank that is behind,
// a link.

#include <algorithm>

#include "lib/stall/standstill.h"
#include "lib/waits/stacks.h"
#include "lib/waits/wait_graph.h"

namespace whichrank::stall {
namespace {

using Kind = Standstill::Kind;
using Member = JobRanks::Member;
using Members = std::vector<Member>;

// Whether so many of the ranks are few enough to be blamed.
bool is_minority(std::size_t some, const JobRanks& job) { return some > 0 && 2 * some <= job.ranks.size(); }

std::optional<Standstill> find_other_call(const JobRanks& job, const Members& members) {
  const waits::Claims claims = waits::claims_from_counters(members);
  const std::optional<waits::Mismatch> mismatch = waits::find_mismatch(claims);
  if (!mismatch) return std::nullopt;
  Standstill found{
      .kind = Kind::mismatch, .call = mismatch->sides[0][0]->call, .culprits_call = mismatch->sides[1][0]->call};
  if (job.has_every_rank && waits::is_whole(members)) found.culprits = mismatch->odd;
  for (const waits::Mismatch::Side& side : mismatch->sides) {
    for (const waits::Claim* claim : side) {
      if (!std::ranges::binary_search(found.culprits, claim->rank)) found.waiting.push_back(claim->rank);
    }
  }
  return found;
}

std::optional<Standstill> find_stuck_gpu(const JobRanks& job, const Members& members) {
  if (!waits::has_kernel_events(members)) return std::nullopt;
  const std::int64_t most =
      std::ranges::max(members, {}, [](const Member& m) { return m.count->started; }).count->started;
  Standstill found{.kind = Kind::gpu};
  for (const Member& member : members) {
    const CommunicatorCount& count = *member.count;
    const RankActivity& process = *member.process;
    // Kernels of sends and receives are not followed, and a frozen process reports none.
    const bool has_peers =
        std::ranges::any_of(process.communicators, [](const CommunicatorCount& c) { return !c.peers.empty(); });
    const bool may_run_unseen = has_peers || member.is_truncated || process.has_exited ||
                                job.ranks[member.rank].is_in_state(Stack::State::frozen);
    if (count.started < std::min(most, count.queued) && !runs_nccl_kernel(process) && !may_run_unseen) {
      found.culprits.push_back(member.rank);
      found.call = waits::collective_of(members, count.started + 1);
    } else {
      found.waiting.push_back(member.rank);
    }
  }
  return is_minority(found.culprits.size(), job) ? std::optional(found) : std::nullopt;
}

std::optional<Standstill> find_stuck_link(const JobRanks& job, const Members& members) {
  const std::int64_t started = members.front().count->started;
  const bool all_started = std::ranges::all_of(members, [&](const Member& m) { return m.count->started == started; });
  const bool is_running = std::ranges::any_of(members, [&](const Member& m) { return m.count->finished < started; });
  if (!job.is_complete || !waits::has_kernel_events(members) || !all_started || !is_running) return std::nullopt;
  Standstill found{.kind = Kind::link, .call = waits::collective_of(members, started)};
  for (const Member& member : members) found.waiting.push_back(member.rank);
  return found;
}

Call awaited_call(const JobRanks& job, const waits::Wait& wait) {
  if (!wait.transfer) return waits::collective_of(job.communicators[wait.group], wait.number);
  return wait.transfer->is_receive ? Call{Call::Type::receive, "RECV"} : Call{Call::Type::other, "SEND"};
}

std::optional<Standstill> find_absent_rank(const JobRanks& job) {
  const std::vector<Lag> lags = lags_of(job);
  std::vector<int> behind;
  std::vector<int> by_stack;
  std::vector<int> by_count;
  std::vector<int> in_other_call;
  for (int index = 0; index < std::ssize(job.ranks); ++index) {
    const Lag& lag = lags[index];
    if (!lag.awaited_in) continue;
    const JobRanks::Rank& rank = job.ranks[index];
    if (lag.is_behind) behind.push_back(index);
    // In a graph, a healthy rank is behind too, and passes through Python code between replays.
    const bool has_stayed = rank.stack() == nullptr || rank.stack()->is_settled;
    if (waits::is_held_up_by_itself(*rank.seen) && (lag.is_behind || has_stayed)) by_stack.push_back(index);
    if (!lag.ends_chain || !job.has_every_rank) continue;
    if (!rank.is_in_state(Stack::State::waiting)) {
      by_count.push_back(index);
    } else if (has_stayed) {
      in_other_call.push_back(index);
    }
  }
  if (behind.empty() && by_stack.empty()) return std::nullopt;

  Standstill found{.culprits = by_stack.empty() ? by_count : by_stack};
  // A rank that goes to another collective than the rest can block before NCCL counts it: in Gloo, or while NCCL
  // connects for an algorithm that it has not used yet. Unless some rank is busy by itself, it waits for nobody else.
  const auto is_elsewhere = [](const JobRanks::Rank& rank) {
    return rank.stack() == nullptr || waits::is_held_up_by_itself(*rank.seen) || rank.is_in_state(Stack::State::idle);
  };
  if (found.culprits.empty() && is_minority(in_other_call.size(), job) &&
      std::ranges::none_of(job.ranks, is_elsewhere)) {
    found = {.kind = Kind::mismatch, .culprits = in_other_call};
  }
  if (!is_minority(found.culprits.size(), job)) found.culprits.clear();
  const std::vector<int>& awaited = !found.culprits.empty() ? found.culprits : behind.empty() ? by_stack : behind;
  found.call = *lags[awaited.front()].awaited_in;
  for (int index = 0; index < std::ssize(job.ranks); ++index) {
    const bool is_waiting = lags[index].waits || job.ranks[index].is_in_state(Stack::State::waiting);
    if (is_waiting && !std::ranges::binary_search(found.culprits, index)) found.waiting.push_back(index);
  }
  return found;
}

}  // namespace

bool runs_nccl_kernel(const RankActivity& rank) {
  return std::ranges::any_of(rank.communicators, [](const CommunicatorCount& c) { return c.started > c.finished; });
}

std::vector<Lag> lags_of(const JobRanks& job) {
  const waits::Positions positions = waits::positions_from_counters(job.ranks.size(), job.communicators);
  std::vector<Lag> lags(job.ranks.size());
  for (const waits::RankPosition& position : positions.ranks) lags[position.rank].waits = position.is_waiting;
  std::vector<std::size_t> largest_group(job.ranks.size());
  for (const waits::Wait& wait : waits::build_wait_graph(positions).waits) {
    const Call call = awaited_call(job, wait);
    const std::size_t members = job.communicators[wait.group].size();
    for (const int index : wait.absent) {
      lags[index].is_behind |= wait.is_sure;
      if (members <= largest_group[index]) continue;
      largest_group[index] = members;
      lags[index].awaited_in = call;
    }
    for (const int index : wait.idle) lags[index].ends_chain |= wait.is_sure;
  }
  return lags;
}

std::optional<Standstill> standstill_by_counters(const JobRanks& job, SteadyTime since) {
  const auto in_any = [&](const auto& find) -> std::optional<Standstill> {
    for (const Members& members : job.communicators) {
      if (auto found = find(job, members)) return found;
    }
    return std::nullopt;
  };
  std::optional<Standstill> found = in_any(find_other_call);
  if (!found) found = in_any(find_stuck_gpu);
  if (!found) found = find_absent_rank(job);
  if (!found || (found->kind == Kind::absent && found->culprits.empty())) {
    if (auto link = in_any(find_stuck_link)) found = std::move(link);
  }
  if (found) found->since = since;
  return found;
}

}  // namespace whichrank::stall
