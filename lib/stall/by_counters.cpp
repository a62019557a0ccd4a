// A rank that has queued fewer calls than its peers is awaited. One that has queued more waits.

#include <algorithm>
#include <array>
#include <map>
#include <ranges>

#include "lib/model/counter_file.h"
#include "lib/stall/standstill.h"

namespace whichrank::stall {
namespace {

using Kind = Standstill::Kind;
using Member = JobRanks::Member;
using Members = std::vector<Member>;

constexpr std::array kCallNames = {"BROADCAST", "REDUCE", "ALLGATHER", "REDUCESCATTER", "ALLREDUCE"};

// The two characters for the collective with this number, counted from 1; empty if they are not among the recent.
std::string_view call_at(const CommunicatorCount& count, std::int64_t number) {
  const std::int64_t from_end = 2 * (count.queued - number + 1);
  if (number > count.queued || from_end > std::ssize(count.recent)) return {};
  return std::string_view(count.recent).substr(count.recent.size() - from_end, 2);
}

Call name_call(std::string_view call, std::int64_t number) {
  const std::size_t kind = call.empty() ? kCallNames.size() : static_cast<unsigned char>(call[0] - '0');
  return {kind == counter_file::kBroadcast ? Call::Type::broadcast : Call::Type::other,
          kind < kCallNames.size() ? kCallNames.at(kind) : "collective", number};
}

Call name_call(const Members& members, std::int64_t number) {
  const auto knows = std::ranges::find_if(members, [&](const Member& m) { return !call_at(*m.count, number).empty(); });
  return name_call(knows == members.end() ? "" : call_at(*knows->count, number), number);
}

bool has_kernel_events(const JobRanks& job, const Members& members) {
  return std::ranges::all_of(members, [&](const Member& m) { return job.ranks[m.rank].seen->kernel_events; });
}

// NCCL reports a CUDA graph's replays only on ranks that use the network, unless kernel events are on.
bool counts_alike(const JobRanks& job, const Members& members) {
  return std::ranges::none_of(members, [](const Member& m) { return m.count->in_graphs; }) ||
         has_kernel_events(job, members);
}

bool is_in_state(const JobRanks::Rank& rank, Stack::State state) { return rank.is_in_state(state); }

// Who waits for whom.
class Waits {
 public:
  explicit Waits(const JobRanks& job) : job_(job), ranks_(job.ranks.size()) {
    for (const Members& members : job.communicators) {
      add_collectives(members);
      add_transfers(members);
      for (const Member& member : members)
        ranks_[member.rank].may_wait_unseen |= !JobRanks::is_whole(members) || member.count->has_more_peers ||
                                               job.ranks[member.rank].activity().is_truncated;
    }
  }

  struct Awaited {
    const Members* in = nullptr;
    std::int64_t number = 0;       // of the collective
    std::optional<Call> transfer;  // or else the peer's call
  };
  struct Place {
    bool waits = false;
    bool may_wait_unseen = false;
    bool is_surely_behind = false;
    Awaited awaited;
  };

  const Place& operator[](std::size_t rank) const { return ranks_[rank]; }

  Call call_awaiting(int rank) const {
    const Awaited& awaited = ranks_[rank].awaited;
    return awaited.transfer ? *awaited.transfer : name_call(*awaited.in, awaited.number);
  }

 private:
  void await(int rank, const Awaited& awaited, bool is_sure) {
    Place& place = ranks_[rank];
    if (place.awaited.in == nullptr || awaited.in->size() > place.awaited.in->size()) place.awaited = awaited;
    place.is_surely_behind |= is_sure;
  }

  void add_collectives(const Members& members) {
    const auto [least, most] =
        std::ranges::minmax(members | std::views::transform([](const Member& m) { return m.count->queued; }));
    if (least == most) return;
    const bool is_sure = counts_alike(job_, members);
    for (const Member& member : members) {
      const std::int64_t queued = member.count->queued;
      ranks_[member.rank].waits |= queued > least;
      if (queued == least || (!is_sure && queued < most)) await(member.rank, {&members, queued + 1}, is_sure);
    }
  }

  void add_transfers(const Members& members) {
    for (const Member& member : members) {
      for (const PeerCount& mine : member.count->peers) {
        const auto peer =
            std::ranges::lower_bound(members, mine.rank, {}, [](const Member& m) { return m.count->rank; });
        if (peer == members.end() || peer->count->rank != mine.rank) continue;
        const auto found = std::ranges::find(peer->count->peers, member.count->rank, &PeerCount::rank);
        if (found == peer->count->peers.end() && peer->count->has_more_peers) continue;
        const PeerCount theirs = found == peer->count->peers.end() ? PeerCount() : *found;
        if (mine.received <= theirs.sent && mine.sent <= theirs.received) continue;
        ranks_[member.rank].waits = true;
        await(peer->rank,
              {.in = &members,
               .transfer =
                   mine.received > theirs.sent ? Call{Call::Type::receive, "RECV"} : Call{Call::Type::other, "SEND"}},
              !member.count->in_graphs && !peer->count->in_graphs);
      }
    }
  }

  const JobRanks& job_;
  std::vector<Place> ranks_;
};

// The first of the recent collectives in which two members differ; 0 if there is none.
std::int64_t first_mismatch(const Members& members) {
  const CommunicatorCount& reference =
      *std::ranges::max(members, {}, [](const Member& m) { return m.count->queued; }).count;
  std::int64_t first = 0;
  for (const Member& member : members) {
    const CommunicatorCount& count = *member.count;
    if (count.queued == reference.queued && count.recent == reference.recent) continue;
    for (std::int64_t number = count.queued; !call_at(count, number).empty() && !call_at(reference, number).empty();
         --number) {
      if (call_at(count, number) != call_at(reference, number) && (first == 0 || number < first)) first = number;
    }
  }
  return first;
}

std::optional<Standstill> find_mismatch(const JobRanks& job, const Members& members) {
  const std::int64_t number = counts_alike(job, members) ? first_mismatch(members) : 0;
  if (number <= 0) return std::nullopt;
  std::map<std::string_view, std::vector<int>> callers;
  for (const Member& member : members) {
    if (const std::string_view call = call_at(*member.count, number); !call.empty())
      callers[call].push_back(member.rank);
  }
  // Of two sides of one size, the one that has gone on to a barrier or to its end has left the loop.
  const auto weight = [&](const auto& side) {
    const JobRanks::Rank& rank = job.ranks[side.second.front()];
    return std::pair(side.second.size(), !is_in_state(rank, Stack::State::waiting) && !is_held_up_by_itself(rank));
  };
  const auto& usual = *std::ranges::max_element(callers, {}, weight);
  Standstill found{.kind = Kind::mismatch, .waiting = usual.second, .call = name_call(usual.first, number)};
  bool is_tie = false;
  for (const auto& side : callers) {
    if (&side == &usual) continue;
    is_tie |= weight(side) == weight(usual);
    found.culprits.insert(found.culprits.end(), side.second.begin(), side.second.end());
    found.culprits_call = name_call(side.first, number);
  }
  if (is_tie || !job.has_every_rank || !JobRanks::is_whole(members)) {
    found.waiting.insert(found.waiting.end(), found.culprits.begin(), found.culprits.end());
    found.culprits.clear();
  }
  return found;
}

std::optional<Standstill> find_stuck_gpu(const JobRanks& job, const Members& members) {
  if (!has_kernel_events(job, members)) return std::nullopt;
  const std::int64_t most =
      std::ranges::max(members, {}, [](const Member& m) { return m.count->started; }).count->started;
  Standstill found{.kind = Kind::gpu};
  for (const Member& member : members) {
    const CommunicatorCount& count = *member.count;
    const JobRanks::Rank& rank = job.ranks[member.rank];
    // Kernels of sends and receives are not followed, and a frozen process reports none.
    const bool has_peers =
        std::ranges::any_of(rank.seen->communicators, [](const CommunicatorCount& c) { return !c.peers.empty(); });
    if (count.started < std::min(most, count.queued) && !runs_nccl_kernel(*rank.seen) && !has_peers &&
        !rank.activity().is_truncated && !is_in_state(rank, Stack::State::frozen) && !rank.seen->has_exited) {
      found.culprits.push_back(member.rank);
      found.call = name_call(members, count.started + 1);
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
  if (!job.is_complete || !has_kernel_events(job, members) || !all_started || !is_running) return std::nullopt;
  Standstill found{.kind = Kind::link, .call = name_call(members, started)};
  for (const Member& member : members) found.waiting.push_back(member.rank);
  return found;
}

std::optional<Standstill> find_absent(const JobRanks& job) {
  const Waits waits(job);
  std::vector<int> behind;
  std::vector<int> by_stack;
  std::vector<int> by_count;
  std::vector<int> in_other_call;
  for (int rank = 0; rank < std::ssize(job.ranks); ++rank) {
    if (waits[rank].awaited.in == nullptr) continue;
    const JobRanks::Rank& seen = job.ranks[rank];
    const bool is_sure = waits[rank].is_surely_behind;
    if (is_sure) behind.push_back(rank);
    // In a graph, a healthy rank is behind too, and passes through Python code between replays.
    const bool has_stayed = seen.stack() == nullptr || seen.stack()->is_settled;
    if (is_held_up_by_itself(seen) && (is_sure || has_stayed)) by_stack.push_back(rank);
    if (!is_sure || !job.has_every_rank || waits[rank].waits || waits[rank].may_wait_unseen) continue;
    if (!is_in_state(seen, Stack::State::waiting)) {
      by_count.push_back(rank);
    } else if (has_stayed) {
      in_other_call.push_back(rank);
    }
  }
  if (behind.empty() && by_stack.empty()) return std::nullopt;

  Standstill found{.culprits = by_stack.empty() ? by_count : by_stack};
  // A rank that goes to another collective than the rest can block before NCCL counts it: in Gloo, or while NCCL
  // connects for an algorithm that it has not used yet. Unless some rank is busy by itself, it waits for nobody else.
  const auto is_elsewhere = [](const JobRanks::Rank& rank) {
    return rank.stack() == nullptr || is_held_up_by_itself(rank) || is_in_state(rank, Stack::State::idle);
  };
  if (found.culprits.empty() && is_minority(in_other_call.size(), job) &&
      std::ranges::none_of(job.ranks, is_elsewhere)) {
    found = {.kind = Kind::mismatch, .culprits = in_other_call};
  }
  if (!is_minority(found.culprits.size(), job)) found.culprits.clear();
  const std::vector<int>& awaited = !found.culprits.empty() ? found.culprits : behind.empty() ? by_stack : behind;
  found.call = waits.call_awaiting(awaited.front());
  for (int rank = 0; rank < std::ssize(job.ranks); ++rank) {
    const bool is_waiting = waits[rank].waits || is_in_state(job.ranks[rank], Stack::State::waiting);
    if (is_waiting && !std::ranges::binary_search(found.culprits, rank)) found.waiting.push_back(rank);
  }
  return found;
}

}  // namespace

bool runs_nccl_kernel(const RankActivity& rank) {
  return std::ranges::any_of(rank.communicators, [](const CommunicatorCount& c) { return c.started > c.finished; });
}

Call collective_of(const Members& members, std::int64_t number) { return name_call(members, number); }

std::vector<Lag> lags_of(const JobRanks& job) {
  const Waits waits(job);
  std::vector<Lag> lags;
  for (std::size_t rank = 0; rank < job.ranks.size(); ++rank)
    lags.push_back({waits[rank].waits, waits[rank].is_surely_behind});
  return lags;
}

std::optional<Standstill> standstill_by_counters(const JobRanks& job, SteadyTime since) {
  const auto in_any = [&](const auto& find) -> std::optional<Standstill> {
    for (const Members& members : job.communicators) {
      if (auto found = find(job, members)) return found;
    }
    return std::nullopt;
  };
  std::optional<Standstill> found = in_any(find_mismatch);
  if (!found) found = in_any(find_stuck_gpu);
  if (!found) found = find_absent(job);
  if (!found || (found->kind == Kind::absent && found->culprits.empty())) {
    if (auto link = in_any(find_stuck_link)) found = std::move(link);
  }
  if (found) found->since = since;
  return found;
}

}  // namespace whichrank::stall
