#include "lib/waits/stacks.h"

#include <algorithm>
#include <map>

namespace whichrank::waits {

StackComparison compare_stacks(std::span<const RankPosition> ranks, bool has_every_rank) {
  using Kind = StackPosition::Kind;
  std::vector<int> in_call;
  std::vector<int> own_work;
  std::vector<int> elsewhere;
  bool is_all_seen = has_every_rank;
  bool is_all_settled = true;
  bool do_all_elsewhere_run_on = true;
  for (const RankPosition& rank : ranks) {
    const bool is_seen = rank.stack && (rank.stack->kind != Kind::in_call || rank.stack->is_settled);
    is_all_seen &= is_seen;
    if (!is_seen) continue;
    const auto [kind, is_settled] = *rank.stack;
    is_all_settled &= is_settled;
    do_all_elsewhere_run_on &= kind != Kind::elsewhere || !is_settled;
    (kind == Kind::in_call ? in_call : kind == Kind::own_work ? own_work : elsewhere).push_back(rank.rank);
  }

  StackComparison found{.is_all_settled = is_all_seen && is_all_settled};
  if (!in_call.empty()) {
    // A rank that has settled elsewhere may wait in native code for the very ranks that we know to wait.
    const bool stand_out = elsewhere.size() < in_call.size() || do_all_elsewhere_run_on;
    found.is_by_elimination = own_work.empty() && is_all_seen && stand_out;
    found.odd = std::move(found.is_by_elimination ? elsewhere : own_work);
    found.waiting = std::move(in_call);
  } else if (found.is_all_settled && !elsewhere.empty()) {
    found.odd = std::move(own_work);
    found.waiting = std::move(elsewhere);
  }
  if (2 * found.odd.size() > ranks.size()) found.odd.clear();
  return found;
}

bool is_held_up_by_itself(const RankActivity& process) {
  const Stack::State state = process.stack ? process.stack->state : Stack::State::unknown;
  return process.has_exited || state == Stack::State::busy || state == Stack::State::frozen;
}

RankPosition position_from_stack(int rank, const RankActivity& process) {
  if (!process.stack) return {.rank = rank};
  StackPosition stack{.is_settled = process.stack->is_settled};
  if (process.stack->state == Stack::State::waiting) {
    stack.kind = StackPosition::Kind::in_call;
  } else if (is_held_up_by_itself(process)) {
    stack.kind = StackPosition::Kind::own_work;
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
