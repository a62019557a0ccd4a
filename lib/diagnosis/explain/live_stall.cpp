#include "lib/diagnosis/explain/live_stall.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "lib/base/text.h"
#include "lib/diagnosis/explain/live_ranks.h"
#include "lib/diagnosis/explain/live_sentence.h"

namespace whichrank::diagnosis {
namespace {

using stall::JobRanks;
using stall::PodActivity;
using stall::Standstill;

void explain_silent_pods(const JobRanks& job, const Standstill& standstill, Verdict& verdict) {
  const LivePods& pods = standstill.silent_pods;
  const RankGroup last = last_ranks_of(job, pods);
  verdict.reason = reasons::kPeerSilent;
  verdict.silent = last.ranks;
  verdict.summary = fmt::format(
      "{} stopped reporting at {}, and {}.", upper_first(name_pods(pods, last.ranks)), format_time(*last.last_heard),
      standstill.blames_silent_pods ? who_waits(job, standstill, pods.size() == 1 ? " for it" : " for them")
                                    : who_waits(job, standstill) + "; the evidence does not single out a node");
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

}  // namespace

Verdict explain_standstill(const Catalogue& catalogue, const JobRanks& job, const Standstill& standstill,
                           RankMap groups, std::string_view kube_namespace) {
  const bool calls_differ =
      standstill.kind == Standstill::Kind::mismatch || standstill.kind == Standstill::Kind::deadlock;
  const Stack* stack = standstill.culprits.empty() ? nullptr : job.ranks[standstill.culprits.front()].stack();
  Verdict verdict{.reason = calls_differ ? reasons::kCollectiveMismatch : reasons::kCollectiveStalled,
                  .certainty = standstill.culprits.empty() ? Certainty::unknown : Certainty::likely,
                  .notes = notes_on_missing_evidence(job, standstill),
                  .may_be_harmless = standstill.may_be_harmless,
                  .has_stayed = stack == nullptr || stack->is_settled || standstill.work != Stack::Work::unknown,
                  .culprit_place = culprit_place(job, standstill),
                  .stacks = std::move(groups)};
  if (calls_differ) verdict.owner = Owner::code;
  verdict.summary = standstill_sentence(job, standstill, verdict.stacks);
  for (const int index : standstill.culprits) verdict.culprits.push_back(job.ranks[index].who());
  std::ranges::stable_sort(verdict.culprits, {}, &Culprit::rank);
  verdict.waiting = numbers_of(job, standstill.waiting);
  verdict.waiting_ranks = verdict.waiting.text();
  verdict.waiting_count = verdict.waiting.size();
  for (const JobRanks::Rank& rank : job.ranks)
    verdict.world_size = std::max(verdict.world_size, rank.number.value_or(-1) + 1);

  std::map<std::string_view, int> votes;
  for (const int index : standstill.kind == Standstill::Kind::deadlock && !standstill.culprits.empty()
                             ? standstill.culprits
                             : standstill.waiting) {
    if (const Stack* waiter = job.ranks[index].stack()) ++votes[waiter->place];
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
