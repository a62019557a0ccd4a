#include "lib/waits/from_dumps.h"

#include <algorithm>
#include <cctype>

#include "lib/base/text.h"

namespace whichrank::waits {
namespace {

// No member can finish one of these unless all took part. The root of a broadcast can.
bool needs_everyone(const Operation& operation) {
  return !operation.peer && (operation.name.starts_with("all") || operation.name.starts_with("reduce_scatter"));
}

// Most jobs have no mismatch, and this is much cheaper than gathering their claims.
bool dumps_disagree(const Dumps& dumps) {
  std::unordered_map<std::uint64_t, const Operation*> firsts;
  for (const auto& [rank, dump] : dumps) {
    for (const GroupProgress& group : dump->groups) {
      const auto differs = [&, hash = stable_hash(group.group)](const Operation& operation) {
        const Operation& first =
            *firsts.try_emplace(hash * 0x9E3779B97F4A7C15 + operation.sequence, &operation).first->second;
        return first.name != operation.name || first.shape != operation.shape;
      };
      if (std::any_of(group.recent.begin(), group.recent.end(), differs)) return true;
      if (group.pending && !group.pending->peer && differs(*group.pending)) return true;
    }
  }
  return false;
}

RankPosition position_from_dump(int rank, const FlightRecord& dump, const std::map<std::string_view, int>& indices) {
  RankPosition position{.rank = rank};
  for (const GroupProgress& group : dump.groups) {
    position.groups.push_back({.group = indices.at(group.group),
                               .queued = group.enqueued,
                               .passed = group.completed,
                               .finished = group.completed,
                               .is_exact = group.exact});
    if (group.pending && needs_everyone(*group.pending)) position.groups.back().unfinished = group.pending->sequence;
  }
  const GroupProgress* head = head_of(dump);
  if (head == nullptr) return position;
  const Operation& pending = *head->pending;
  if (pending.peer) {
    position.transfers = {{.group = position.groups.front().group,
                           .number = pending.sequence,
                           .peer = *pending.peer,
                           .is_receive = pending.name.starts_with("recv")}};
  } else {
    position.groups.front().waits_in = pending.sequence;
  }
  return position;
}

}  // namespace

const GroupProgress* head_of(const FlightRecord& dump) {
  return !dump.groups.empty() && dump.groups.front().pending ? &dump.groups.front() : nullptr;
}

std::string canonical_name(std::string_view operation) {
  std::string name;
  for (const char c : operation) {
    if (c != '_') name += static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
  }
  if (name.ends_with("BASE")) name.resize(name.size() - 4);
  return name;
}

Positions positions_from_dumps(const Dumps& dumps, const ProcessGroups& groups, const std::set<int>& unresponsive,
                               const RankSet& waiting) {
  std::map<std::string_view, int> indices;
  for (const auto& [rank, dump] : dumps) {
    for (const GroupProgress& group : dump->groups) indices.try_emplace(group.group);
  }
  Positions positions;
  for (auto& [name, index] : indices) {
    index = static_cast<int>(positions.groups.size());
    const auto known = groups.find(name);
    positions.groups.push_back({.members = known == groups.end() ? RankSet() : known->second->members});
  }
  for (const auto& [rank, dump] : dumps) positions.ranks.push_back(position_from_dump(rank, *dump, indices));
  for (const int rank : unresponsive) {
    if (!dumps.contains(rank)) positions.ranks.push_back({.rank = rank, .answers = false});
  }
  std::ranges::sort(positions.ranks, {}, &RankPosition::rank);
  const std::vector<int> waiters = waiting.ranks();
  for (RankPosition& rank : positions.ranks) rank.is_waiting = std::ranges::binary_search(waiters, rank.rank);
  return positions;
}

Claims claims_from_dumps(const Dumps& dumps) {
  Claims claims;
  if (!dumps_disagree(dumps)) return claims;
  for (const auto& [rank, dump] : dumps) {
    for (const GroupProgress& group : dump->groups) {
      const auto add = [&, rank = rank, dump = dump](const Operation& operation, std::string_view code) {
        claims[{operation.sequence, group.group}].push_back({.rank = rank,
                                                             .call = {.name = canonical_name(operation.name)},
                                                             .shape = operation.shape,
                                                             .source = dump->source,
                                                             .code = code});
      };
      // A dump's code is that of its first group's pending operation, or else of that group's last one.
      const std::string_view code = &group == &dump->groups.front() ? std::string_view(dump->code) : "";
      for (const Operation& operation : group.recent)
        add(operation, !group.pending && &operation == &group.recent.back() ? code : "");
      if (group.pending && !group.pending->peer) add(*group.pending, code);
    }
  }
  return claims;
}

}  // namespace whichrank::waits
