// Members of one group that put different operations at the same place in its sequence.

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "lib/base/text.h"
#include "lib/diagnosis/analyzers/hypothesis.h"

namespace whichrank::diagnosis {
namespace {

constexpr std::size_t kMostQuotedSides = 4;

struct Claim {
  int rank = 0;
  std::string name;
  std::string shape;
  std::string_view source;
  std::string_view code;

  std::string signature() const { return shape.empty() ? name : name + " of " + shape; }
};

using CallPosition = std::pair<std::int64_t, std::string_view>;  // sequence number and group
using Claims = std::map<CallPosition, std::vector<Claim>>;

// Most jobs have no mismatch, and this is much cheaper than gathering their claims.
bool dumps_disagree(const Job& job) {
  std::unordered_map<std::uint64_t, const Operation*> firsts;
  for (const auto& [rank, trace] : job.traces) {
    for (const GroupProgress& group : trace->groups) {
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

Claims claims_of_dumps(const Job& job) {
  Claims claims;
  for (const auto& [rank, trace] : job.traces) {
    for (const GroupProgress& group : trace->groups) {
      const auto add = [&, rank = rank, trace = trace](const Operation& operation, std::string_view code) {
        claims[{operation.sequence, group.group}].push_back(
            {rank, name_operation(operation.name, {}), operation.shape, trace->source, code});
      };
      // A dump's code is that of its first group's pending operation, or else of that group's last one.
      const std::string_view code = &group == &trace->groups.front() ? std::string_view(trace->code) : "";
      for (const Operation& operation : group.recent)
        add(operation, !group.pending && &operation == &group.recent.back() ? code : "");
      if (group.pending && !group.pending->peer) add(*group.pending, code);
    }
  }
  return claims;
}

// A timeout does not name its group, but the watchdog's next line does.
Claims claims_of_logs(const Job& job) {
  std::map<std::pair<int, std::int64_t>, std::string_view> groups;
  for (const Event& event : job.events) {
    const auto sequence = event.number("sequence");
    if (event.rule->fact == Fact::progress_report && event.rank && sequence && !event.field("group").empty()) {
      groups.emplace(std::pair(*event.rank, *sequence), event.field("group"));
    }
  }
  Claims claims;
  for (const Event& event : job.events) {
    const auto sequence = event.number("sequence");
    if (!event.rank || !sequence || event.field("operation").empty() || event.relevance != Event::Relevance::active)
      continue;
    const auto group = groups.extract({*event.rank, *sequence});
    const std::string name = name_operation(event.field("operation"), {});
    if (!group || name == "SEND" || name == "RECV" || name == "COALESCED") continue;
    const bool even =
        name == "ALLREDUCE" || name == "BROADCAST" || name == "REDUCE" || event.field("operation").starts_with('_');
    claims[{*sequence, group.mapped()}].push_back(
        {*event.rank, name, even ? event.field("elements") : "", event.seen->source});
  }
  return claims;
}

using Sides = std::vector<std::vector<const Claim*>>;  // the largest first

Sides sides_of(const std::vector<Claim>& claims) {
  const auto differs = [&](const Claim& claim) { return claim.name != claims.front().name; };
  const bool by_name = std::any_of(claims.begin(), claims.end(), differs);
  std::map<std::string_view, std::vector<const Claim*>> groups;
  for (const Claim& claim : claims) {
    if (by_name || !claim.shape.empty()) groups[by_name ? claim.name : claim.shape].push_back(&claim);
  }
  Sides sides;
  for (auto& [key, side] : groups) sides.push_back(std::move(side));
  std::stable_sort(sides.begin(), sides.end(), [](const auto& a, const auto& b) { return a.size() > b.size(); });
  return sides;
}

// Between equals, the odd one is the call that nobody makes anywhere else. True if sides[0] is then the usual one.
bool settle_tie(const Claims& claims, Sides& sides) {
  if (sides.size() != 2) return false;
  std::size_t uses[2] = {0, 0};
  for (const auto& [place, list] : claims) {
    for (const Claim& claim : list) {
      for (const int side : {0, 1})
        uses[side] += claim.name == sides[side][0]->name && claim.shape == sides[side][0]->shape;
    }
  }
  if (uses[1] > uses[0]) {
    std::swap(sides[0], sides[1]);
    std::swap(uses[0], uses[1]);
  }
  return uses[1] == sides[1].size() && uses[0] >= sides[0].size() + 2;
}

RankSet ranks_of(const std::vector<const Claim*>& side) {
  std::vector<int> ranks;
  ranks.reserve(side.size());
  for (const Claim* claim : side) ranks.push_back(claim->rank);
  return RankSet(std::move(ranks));
}

std::optional<Hypothesis> explain(const Job& job, const Claims& claims) {
  for (const auto& [place, list] : claims) {
    Sides sides = sides_of(list);
    if (sides.size() < 2) continue;
    const bool majority = 2 * sides[0].size() > list.size();
    const bool decided = majority || settle_tie(claims, sides);
    Hypothesis hypothesis{.reason = reasons::kCollectiveMismatch,
                          .owner = Owner::code,
                          .certainty = majority ? Certainty::proven_by(Proof::calls_differ) : Certainty::likely,
                          .confirms = "rank-divergence"};
    std::vector<int> odd;
    for (std::size_t i = 0; i < sides.size(); ++i) {
      const Claim& example = *sides[i].front();
      for (const Claim* claim : sides[i]) {
        if (i > 0 && decided) odd.push_back(claim->rank);
      }
      if (i >= kMostQuotedSides) continue;
      hypothesis.evidence.push_back(
          {.source = std::string(example.source),
           .text = fmt::format("{} called {} as #{} of group {}{}{}", upper_first(name_ranks(ranks_of(sides[i]))),
                               example.signature(), place.first, place.second, example.code.empty() ? "" : ", at ",
                               example.code),
           .rank = example.rank});
    }
    hypothesis.culprits = suspects_of(job, RankSet(odd).ranks());
    hypothesis.summary = fmt::format(
        "{} called {}{} where {} called {}, as collective #{}.",
        decided ? name_suspects(job, hypothesis.culprits) : upper_first(name_ranks(ranks_of(sides[1]))),
        sides[1][0]->signature(), sides[1][0]->code.empty() ? "" : fmt::format(" at {},", sides[1][0]->code),
        name_ranks(ranks_of(sides[0])), sides[0][0]->signature(), place.first);
    return hypothesis;
  }
  return std::nullopt;
}

}  // namespace

std::optional<Hypothesis> explain_mismatch(const Job& job) {
  std::optional<Hypothesis> by_dumps = dumps_disagree(job) ? explain(job, claims_of_dumps(job)) : std::nullopt;
  if ((by_dumps && !by_dumps->culprits.empty()) || std::ssize(job.traces) == job.world_size) return by_dumps;
  std::optional<Hypothesis> by_logs = explain(job, claims_of_logs(job));
  return by_logs && (!by_dumps || !by_logs->culprits.empty()) ? by_logs : by_dumps;
}

}  // namespace whichrank::diagnosis
