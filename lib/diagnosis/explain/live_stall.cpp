#include "lib/diagnosis/explain/live_stall.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "lib/base/output.h"
#include "lib/base/text.h"
#include "lib/diagnosis/explain/live_ranks.h"

namespace whichrank::diagnosis {
namespace {

using stall::JobRanks;
using stall::PodActivity;
using stall::Standstill;

std::string name_call(const waits::Call& call) {
  return call.number > 0 ? fmt::format("{} #{}", call.name, call.number) : call.name;
}

std::string name_process(const JobRanks::Rank& rank) {
  if (rank.number) return to_text(rank.who());
  const std::string where = to_text(rank.who());
  return fmt::format("process {}{}", rank.seen->pid, where.empty() ? "" : " of " + where);
}

// "Rank 19 (pod llm-2), like 3 others,"
std::string name_stuck_ranks(const JobRanks& job, const Standstill& standstill) {
  const std::size_t others = standstill.culprits.size() - 1;
  return upper_first(name_process(job.ranks[standstill.culprits.front()])) +
         (others == 0 ? "" : fmt::format(", like {},", counted(others, "other")));
}

std::string who_waits(const Standstill& standstill, std::string_view for_whom = "") {
  const std::size_t count = standstill.waiting.size();
  return fmt::format("{} {}{}{}", counted(count, "rank"), count == 1 ? "waits" : "wait", for_whom,
                     standstill.call.name.empty() ? "" : " in " + name_call(standstill.call));
}

void explain_silent_pods(const JobRanks& job, const Standstill& standstill, Verdict& verdict) {
  const LivePods& pods = standstill.silent_pods;
  const RankGroup last = last_ranks_of(job, pods);
  verdict.reason = reasons::kPeerSilent;
  verdict.silent = last.ranks;
  verdict.summary = fmt::format(
      "{} stopped reporting at {}, and {}.", upper_first(name_pods(pods, last.ranks)), format_time(*last.last_heard),
      standstill.blames_silent_pods ? who_waits(standstill, pods.size() == 1 ? " for it" : " for them")
                                    : who_waits(standstill) + "; the evidence does not single out a node");
  if (!standstill.blames_silent_pods) return;
  verdict.owner = Owner::node;
  verdict.certainty = Certainty::likely;
  std::set<Culprit> culprits;
  for (const PodActivity* pod : pods) {
    const RankSet ranks = last_ranks_of(job, {pod}).ranks;
    culprits.insert({ranks.size() == 1 ? std::optional(ranks.ranks().front()) : std::nullopt, std::string(pod->pod),
                     std::string(pod->node)});
  }
  verdict.culprits.assign(culprits.begin(), culprits.end());
}

std::vector<std::string> notes_on_missing_evidence(const JobRanks& job, const Standstill& standstill) {
  std::vector<std::string> notes;
  for (const RankGroup& group : missing_ranks(job)) {
    if (group.last_heard && standstill.silent_pods.size() == job.silent_pods.size()) continue;
    notes.push_back(
        fmt::format("Nothing is known of {}: {}.", group.count > 0 ? name_of(group) : "some ranks", group.where));
  }
  if (std::ranges::any_of(job.ranks, [](const JobRanks::Rank& rank) { return rank.activity().is_truncated; }))
    notes.emplace_back("Some ranks or communicators did not fit in their pod's report, so a wait may be missing.");
  return notes;
}

const RankGroup* largest_group(const RankMap& groups) {
  const auto size = [](const RankGroup& group) { return group.state == RankGroup::State::waiting ? group.count : 0; };
  return groups.empty() ? nullptr : &*std::ranges::max_element(groups, {}, size);
}

std::string summary_without_culprit(const JobRanks& job, const Standstill& standstill, const RankMap& groups) {
  if (standstill.kind == Standstill::Kind::link) {
    return fmt::format("Every GPU has started {}, and it does not end, so data is not getting through.",
                       name_call(standstill.call));
  }
  if (standstill.kind == Standstill::Kind::mismatch) {
    return fmt::format("The ranks made different calls as {}; the evidence does not single out a rank.",
                       name_call(standstill.call));
  }
  if (standstill.kind != Standstill::Kind::alike)
    return upper_first(who_waits(standstill)) + "; the evidence does not single out a rank.";
  const RankGroup& most = *largest_group(groups);
  const std::string where = most.where.empty() ? "" : " " + most.where;
  if (job.ranks.size() == 1) return fmt::format("The job's one process is stuck{}.", where);
  if (groups.size() == 1) return fmt::format("All {} ranks are stuck{}; none stands out.", job.ranks.size(), where);
  return fmt::format("All {} ranks are stuck, {} of them{}; none stands out.", job.ranks.size(), most.count,
                     where.empty() ? " in one place" : where);
}

std::string summary_with_culprit(const JobRanks& job, const Standstill& standstill) {
  const JobRanks::Rank& rank = job.ranks[standstill.culprits.front()];
  const std::string who = name_stuck_ranks(job, standstill);
  const std::string where = whereabouts(rank);
  if (standstill.kind == Standstill::Kind::gpu) {
    return fmt::format("{} has queued its call, but its GPU{} is still running an earlier kernel{}; {}.", who,
                       rank.seen->gpu.empty() ? "" : " " + rank.seen->gpu, where.empty() ? "" : ", and it is " + where,
                       who_waits(standstill));
  }
  const std::string is = rank.seen->has_exited ? "has exited" : where.empty() ? "" : "is " + where;
  if (!standstill.culprits_call.name.empty()) {
    const std::string call =
        name_call(standstill.culprits_call) + (standstill.culprits_call == standstill.call ? " with another size" : "");
    return fmt::format("{} {}called {}; {}.", who, is.empty() ? "" : is + ", and has ", call, who_waits(standstill));
  }
  return fmt::format("{} {}; {}.", who, is.empty() ? "has not made the next call" : is, who_waits(standstill));
}

}  // namespace

Verdict explain_standstill(const Catalogue& catalogue, const JobRanks& job, const Standstill& standstill,
                           RankMap groups, std::string_view kube_namespace) {
  Verdict verdict{.reason = standstill.kind == Standstill::Kind::mismatch ? reasons::kCollectiveMismatch
                                                                          : reasons::kCollectiveStalled,
                  .certainty = standstill.culprits.empty() ? Certainty::unknown : Certainty::likely,
                  .notes = notes_on_missing_evidence(job, standstill),
                  .stacks = std::move(groups)};
  if (standstill.kind == Standstill::Kind::mismatch) verdict.owner = Owner::code;
  verdict.summary = standstill.culprits.empty() ? summary_without_culprit(job, standstill, verdict.stacks)
                                                : summary_with_culprit(job, standstill);
  for (const int index : standstill.culprits) verdict.culprits.push_back(job.ranks[index].who());
  verdict.waiting = numbers_of(job, standstill.waiting);
  verdict.waiting_ranks = verdict.waiting.text();
  verdict.waiting_count = verdict.waiting.size();
  for (const JobRanks::Rank& rank : job.ranks)
    verdict.world_size = std::max(verdict.world_size, rank.number.value_or(-1) + 1);

  std::map<std::string_view, int> votes;
  for (const int index : standstill.waiting) {
    if (const Stack* stack = job.ranks[index].stack()) ++votes[stack->place];
  }
  if (!votes.empty())
    verdict.waiting_code = std::ranges::max_element(votes, {}, [](const auto& vote) { return vote.second; })->first;
  if (standstill.kind == Standstill::Kind::silent) explain_silent_pods(job, standstill, verdict);
  for (const RankGroup& group : verdict.stacks) {
    if (group.last_heard && !group.ranks.empty())
      verdict.world_size = std::max(verdict.world_size, group.ranks.ranks().back() + 1);
  }
  advise_on_standstill(catalogue, job, standstill, kube_namespace, verdict);
  return verdict;
}

}  // namespace whichrank::diagnosis
