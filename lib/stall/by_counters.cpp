// What counters that stand still say, strongest first: a call that differs, a rank or a GPU that is behind, ranks that
// wait for each other, a link.

#include <algorithm>

#include "lib/stall/standstill.h"
#include "lib/waits/stacks.h"

namespace whichrank::stall {
namespace {

using Kind = Standstill::Kind;
using Member = JobRanks::Member;
using Members = std::vector<Member>;

// Whether so many of the ranks are few enough to be blamed.
bool is_minority(std::size_t some, const JobRanks& job) { return some > 0 && 2 * some <= job.ranks.size(); }

std::optional<Standstill> find_other_call(const JobRanks& job, const Members& members) {
  if (!std::ranges::all_of(members, [&](const Member& m) { return job.ranks[m.rank].is_still(); })) return std::nullopt;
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
  Members usual;
  for (const Member& member : members) {
    found.members.push_back(member.rank);
    if (member.rank == mismatch->sides[0][0]->rank) usual.push_back(member);
  }
  found.bytes = waits::bytes_of(usual, mismatch->number);
  return found;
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

// The awaited ranks, by the strength of the evidence against them.
struct Absentees {
  std::vector<int> awaited;
  std::vector<int> busy_at_end;    // held up by themselves, and waiting for nobody
  std::vector<int> busy;           // held up by themselves, though a call of theirs may be unfinished too
  std::vector<int> polling;        // the same, but only running or sleeping, as a victim does that polls its GPU
  std::vector<int> at_end;         // waiting for nobody, and they have not queued the call
  std::vector<int> gpu_at_end;     // waiting for nobody, and their GPUs have not reached the call
  std::vector<int> in_other_call;  // by their stacks
  std::vector<int> undecided;      // they may only wait for their own GPUs, whose progress is not known

  Absentees(const JobRanks& job, const Lags& lags) {
    for (int index = 0; index < std::ssize(job.ranks); ++index) {
      if (lags.ranks[index].is_awaited) add(index, job.ranks[index], lags.ranks[index], job.has_every_rank);
    }
  }

 private:
  void add(int index, const JobRanks::Rank& rank, const Lag& lag, bool has_every_rank) {
    // In a graph, a healthy rank is behind too, and passes through Python code between replays.
    const bool has_stayed = rank.stack() == nullptr || rank.stack()->is_settled;
    const bool is_gone = rank.seen->has_exited || rank.is_in_state(Stack::State::frozen);
    const bool is_busy = waits::is_held_up_by_itself(*rank.seen) && (lag.lacks_call || is_gone);
    const bool is_at_end = lag.ends_chain && has_every_rank;
    if (!lag.is_behind && !(is_busy && has_stayed)) return;
    awaited.push_back(index);
    if (!lag.is_gpu_known && !is_gone && (!lag.lacks_call || waits::may_wait_for_gpu(*rank.seen))) {
      if (is_at_end) undecided.push_back(index);
    } else if (is_busy) {
      const bool may_poll = lag.is_gpu_known && lag.waits && waits::is_working(*rank.seen);
      (lag.ends_chain ? busy_at_end : may_poll ? polling : busy).push_back(index);
    } else if (is_at_end && (!lag.lacks_call || waits::has_unreached_call(*rank.seen))) {
      gpu_at_end.push_back(index);
    } else if (is_at_end && !rank.is_in_state(Stack::State::waiting)) {
      at_end.push_back(index);
    } else if (is_at_end && has_stayed) {
      in_other_call.push_back(index);
    }
  }
};

// A rank that goes to another collective than the rest can block before NCCL counts it: in Gloo, or while an older
// NCCL connects for an algorithm that it has not used yet. Unless some rank is busy by itself, it waits for nobody
// else.
bool can_blame_other_call(const JobRanks& job, const Absentees& absent) {
  const auto is_elsewhere = [](const JobRanks::Rank& rank) {
    return rank.stack() == nullptr || waits::is_held_up_by_itself(*rank.seen) || rank.is_in_state(Stack::State::idle);
  };
  return is_minority(absent.in_other_call.size(), job) && std::ranges::none_of(job.ranks, is_elsewhere);
}

Standstill choose_culprits(const JobRanks& job, const Absentees& absent) {
  std::vector<int> on_cpu = absent.at_end;
  std::erase_if(on_cpu, [&](int index) { return waits::may_wait_for_gpu(*job.ranks[index].seen); });
  for (const std::vector<int>* busy : {&absent.busy_at_end, &absent.busy}) {
    if (busy->empty()) continue;
    // A file's lock may be held by a rank that is in native code.
    const auto awaits_lock = [&](int index) { return waits::awaits_file_lock(*job.ranks[index].seen); };
    return {.culprits = stuck_among(job, !on_cpu.empty() && std::ranges::all_of(*busy, awaits_lock) ? on_cpu : *busy)};
  }
  if (!absent.undecided.empty()) return {.kind = Kind::undecided, .suspects = absent.undecided};
  if (!absent.gpu_at_end.empty()) {
    // A GPU also stands in a kernel that is not NCCL's and waits for a peer, so a rank that is stuck on its CPU leads.
    if (!on_cpu.empty()) return {.culprits = stuck_among(job, on_cpu)};
    const bool is_clear = absent.at_end.empty() && is_minority(absent.gpu_at_end.size(), job);
    return is_clear ? Standstill{.kind = Kind::gpu, .culprits = absent.gpu_at_end} : Standstill();
  }
  if (!absent.at_end.empty()) return {.culprits = stuck_among(job, absent.at_end)};
  if (can_blame_other_call(job, absent)) return {.kind = Kind::mismatch, .culprits = absent.in_other_call};
  return {.culprits = stuck_among(job, absent.polling)};
}

std::optional<Standstill> find_absent_rank(const JobRanks& job, const Lags& lags) {
  const Absentees absent(job, lags);
  if (absent.awaited.empty()) return std::nullopt;
  Standstill found = choose_culprits(job, absent);
  const std::vector<int>& named = !found.culprits.empty()   ? found.culprits
                                  : !found.suspects.empty() ? found.suspects
                                                            : absent.awaited;
  found.set_call(call_awaiting(job, lags, named.front()));
  found.add_waiting(job, lags);
  return found;
}

std::optional<Standstill> find_end_of_waits(const JobRanks& job) {
  const Lags lags(job);
  std::optional<Standstill> found = find_absent_rank(job, lags);
  if (!found || !found->culprits.empty()) return found;
  std::optional<Standstill> cycle = standstill_by_cycle(job, lags);
  if (!cycle) return found;
  if (cycle->kind == Kind::deadlock && !cycle->culprits.empty()) return cycle;
  // A small send ends without its receive, so the cycle may be a chain that ends at the sender.
  std::optional<Standstill> without_sends = find_absent_rank(job, Lags(job, waits::SmallSends::have_ended));
  return without_sends && !without_sends->culprits.empty() ? without_sends : cycle;
}

}  // namespace

std::optional<Standstill> standstill_by_counters(const JobRanks& job, SteadyTime since) {
  const auto in_any = [&](const auto& find) -> std::optional<Standstill> {
    for (const Members& members : job.communicators) {
      if (auto found = find(job, members)) return found;
    }
    return std::nullopt;
  };
  std::optional<Standstill> found = in_any(find_other_call);
  if (!found) found = find_end_of_waits(job);
  if (!found || (found->kind == Kind::absent && found->culprits.empty())) {
    if (auto link = in_any(find_stuck_link)) found = std::move(link);
  }
  if (found) found->since = since;
  return found;
}

}  // namespace whichrank::stall
