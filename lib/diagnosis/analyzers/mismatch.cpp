// Members of one group that put different operations at the same place in its sequence.

#include <fmt/core.h>

#include <algorithm>

#include "lib/base/text.h"
#include "lib/diagnosis/analyzers/hypothesis.h"
#include "lib/waits/from_dumps.h"

namespace whichrank::diagnosis {
namespace {

constexpr std::size_t kMostQuotedSides = 4;

using waits::Claim;
using waits::Claims;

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
    claims[{*sequence, group.mapped()}].push_back({.rank = *event.rank,
                                                   .call = {.name = name},
                                                   .shape = even ? event.field("elements") : "",
                                                   .source = event.seen->source});
  }
  return claims;
}

std::string signature_of(const Claim& claim) {
  return name_operation(claim.call.name, {}) + (claim.shape.empty() ? "" : " of " + claim.shape);
}

RankSet ranks_of(const std::vector<const Claim*>& side) {
  std::vector<int> ranks;
  ranks.reserve(side.size());
  for (const Claim* claim : side) ranks.push_back(claim->rank);
  return RankSet(std::move(ranks));
}

std::optional<Hypothesis> explain_claims(const Job& job, const Claims& claims) {
  const std::optional<waits::Mismatch> mismatch = waits::find_mismatch(claims);
  if (!mismatch) return std::nullopt;
  const auto& sides = mismatch->sides;
  Hypothesis hypothesis{
      .reason = reasons::kCollectiveMismatch,
      .culprits = suspects_of(job, mismatch->odd),
      .owner = Owner::code,
      .certainty = mismatch->has_majority ? Certainty::proven_by(Proof::calls_differ) : Certainty::likely,
      .confirms = "rank-divergence"};
  for (std::size_t i = 0; i < std::min(sides.size(), kMostQuotedSides); ++i) {
    const Claim& example = *sides[i].front();
    hypothesis.evidence.push_back(
        {.source = std::string(example.source),
         .text = fmt::format("{} called {} as #{} of group {}{}{}", upper_first(name_ranks(ranks_of(sides[i]))),
                             signature_of(example), mismatch->number, mismatch->group,
                             example.code.empty() ? "" : ", at ", example.code),
         .rank = example.rank});
  }
  const Claim& odd = *sides[1].front();
  hypothesis.summary = fmt::format(
      "{} called {}{} where {} called {}, as collective #{}.",
      mismatch->odd.empty() ? upper_first(name_ranks(ranks_of(sides[1]))) : name_suspects(job, hypothesis.culprits),
      signature_of(odd), odd.code.empty() ? "" : fmt::format(" at {},", odd.code), name_ranks(ranks_of(sides[0])),
      signature_of(*sides[0].front()), mismatch->number);
  return hypothesis;
}

}  // namespace

std::optional<Hypothesis> explain_mismatch(const Job& job) {
  std::optional<Hypothesis> by_dumps = explain_claims(job, waits::claims_from_dumps(job.traces));
  if ((by_dumps && !by_dumps->culprits.empty()) || std::ssize(job.traces) == job.world_size) return by_dumps;
  std::optional<Hypothesis> by_logs = explain_claims(job, claims_of_logs(job));
  return by_logs && (!by_dumps || !by_logs->culprits.empty()) ? by_logs : by_dumps;
}

}  // namespace whichrank::diagnosis
