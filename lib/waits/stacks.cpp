#include "lib/waits/stacks.h"

#include <algorithm>
#include <map>
#include <set>

namespace whichrank::waits {

StackComparison compare_stacks(std::span<const RankPosition> ranks, bool has_every_rank) {
  using Kind = StackPosition::Kind;
  std::map<Kind, std::vector<int>> by_kind;
  std::map<Kind, std::set<std::string_view>> places_by_kind;
  std::map<std::string_view, std::vector<int>> sleepers_by_place;
  bool is_all_seen = has_every_rank;
  bool is_all_settled = true;
  bool do_all_elsewhere_run_on = true;
  for (const RankPosition& rank : ranks) {
    const bool is_seen = rank.stack && (rank.stack->kind != Kind::in_call || rank.stack->is_settled);
    is_all_seen &= is_seen;
    if (!is_seen) continue;
    const auto [kind, is_settled, place, sleeps] = *rank.stack;
    is_all_settled &= is_settled;
    do_all_elsewhere_run_on &= kind != Kind::elsewhere || !is_settled;
    if (kind == Kind::blocked || kind == Kind::behind_lock) places_by_kind[kind].insert(place);
    if (sleeps) sleepers_by_place[place].push_back(rank.rank);
    by_kind[kind].push_back(rank.rank);
  }
  std::vector<int>& in_call = by_kind[Kind::in_call];
  std::vector<int>& elsewhere = by_kind[Kind::elsewhere];
  // Beside a blocked rank, one that works may be of another group, or may yet arrive.
  const bool may_one_hold_lock = by_kind.contains(Kind::own_work) || (!elsewhere.empty() && do_all_elsewhere_run_on);
  const Kind worst = by_kind.contains(Kind::blocked) ? Kind::blocked
                     : may_one_hold_lock             ? Kind::own_work
                                                     : Kind::behind_lock;
  std::vector<int>& held_up = by_kind[worst];
  const std::set<std::string_view>& blocked_places = places_by_kind[worst];

  StackComparison found{.is_all_settled = is_all_seen && is_all_settled};
  if (!in_call.empty()) {
    // A rank that has settled elsewhere may wait in native code for the very ranks that we know to wait.
    const bool stand_out = elsewhere.size() < in_call.size() || do_all_elsewhere_run_on;
    found.is_by_elimination = held_up.empty() && is_all_seen && stand_out;
    found.odd = std::move(found.is_by_elimination ? elsewhere : held_up);
    found.waiting = std::move(in_call);
  } else if (found.is_all_settled && !elsewhere.empty()) {
    found.odd = std::move(held_up);
    found.waiting = std::move(elsewhere);
  } else if (found.is_all_settled && worst == Kind::blocked && sleepers_by_place.size() == 1 &&
             2 * sleepers_by_place.begin()->second.size() > ranks.size()) {
    found.odd = std::move(held_up);
    found.waiting = std::move(sleepers_by_place.begin()->second);
  }
  const bool are_on_one_line = blocked_places.size() == 1 && !blocked_places.begin()->empty();
  if (2 * found.odd.size() > ranks.size() && !are_on_one_line) found.odd.clear();
  return found;
}

bool is_held_up_by_itself(const RankActivity& process) {
  const Stack::State state = process.stack ? process.stack->state : Stack::State::unknown;
  return process.has_exited || state == Stack::State::busy || state == Stack::State::frozen;
}

bool is_working(const RankActivity& process) {
  if (!process.stack || process.has_exited || process.stack->state == Stack::State::frozen) return false;
  return process.stack->wait == Stack::Wait::none || process.stack->wait == Stack::Wait::timer;
}

bool awaits_file_lock(const RankActivity& process) {
  return process.stack && process.stack->awaits_file_lock && !process.has_exited &&
         process.stack->state != Stack::State::frozen;
}

bool may_wait_for_gpu(const RankActivity& process) {
  if (process.gpu.empty() || process.has_exited) return false;
  if (!process.stack) return true;
  const Stack& stack = *process.stack;
  if (stack.state == Stack::State::frozen || stack.state == Stack::State::waiting) return false;
  // The driver spins while it waits, with or without the GIL.
  const bool may_be_in_driver = stack.state == Stack::State::unknown || stack.wait == Stack::Wait::none;
  return stack.wait == Stack::Wait::gpu || (may_be_in_driver && !stack.is_inspected);
}

bool has_unreached_call(const RankActivity& process) {
  return std::ranges::any_of(process.communicators, [](const CommunicatorCount& count) {
    const auto is_unreached = [](const PeerCount& peer) { return peer.unreached_sends + peer.unreached_receives > 0; };
    return count.is_marked && (count.unreached > 0 || std::ranges::any_of(count.peers, is_unreached));
  });
}

RankPosition position_from_stack(int rank, const RankActivity& process) {
  using Kind = StackPosition::Kind;
  if (!process.stack) return {.rank = rank};
  const Stack& seen = *process.stack;
  StackPosition stack{.is_settled = seen.is_settled, .place = seen.place, .sleeps = seen.wait == Stack::Wait::timer};
  if (seen.state == Stack::State::waiting) {
    stack.kind = Kind::in_call;
  } else if (awaits_file_lock(process)) {
    stack.kind = Kind::behind_lock;
  } else if (seen.state == Stack::State::idle) {
    stack.kind = Kind::own_work;
  } else if (is_held_up_by_itself(process) && !may_wait_for_gpu(process)) {
    const bool is_blocked = seen.wait == Stack::Wait::blocked || seen.state == Stack::State::frozen;
    stack.kind = is_blocked && seen.is_settled ? Kind::blocked : Kind::own_work;
  }
  return {.rank = rank, .stack = stack};
}

Call call_from_function(std::string_view function) {
  Call call{.type = function.empty() ? Call::Type::unknown : Call::Type::other, .name = std::string(function)};
  if (function.starts_with("broadcast") || function.starts_with("scatter")) call.type = Call::Type::broadcast;
  if (function.starts_with("recv")) call.type = Call::Type::receive;
  return call;
}

// After a timeout most ranks have waited, so the commonest line is one of waiting.
std::vector<RankPosition> positions_from_printed_stacks(std::span<const PrintedStack> stacks) {
  std::map<std::string_view, int> votes;
  for (const PrintedStack& stack : stacks) ++votes[stack.source_line];
  const auto commonest = std::ranges::max_element(votes, {}, [](const auto& vote) { return vote.second; });
  std::vector<RankPosition> positions;
  for (const PrintedStack& stack : stacks) {
    const bool waits = stack.has_waited || stack.source_line == commonest->first;
    positions.push_back(
        {.rank = static_cast<int>(positions.size()),
         .stack = StackPosition{waits ? StackPosition::Kind::in_call : StackPosition::Kind::elsewhere}});
  }
  return positions;
}

}  // namespace whichrank::waits
