#include "lib/diagnosis/judge.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "lib/diagnosis/explain/advice.h"
#include "lib/diagnosis/explain/evidence.h"
#include "lib/diagnosis/timeline/ordering.h"
#include "lib/diagnosis/timeline/run_times.h"

namespace whichrank::diagnosis {
namespace {

std::optional<Hypothesis> explain(const Job& job, const RankStates& states, const Event* first) {
  if (first == nullptr) return explain_waiting(job, states, nullptr);
  Hypothesis own = explain_failure(job, states, *first);
  if (first->rule->reason == reasons::kCollectiveMismatch) {
    if (auto mismatch = explain_mismatch(job)) return mismatch;
    // A rank that skipped the call may have run on to a clean end.
    std::optional<Hypothesis> silence =
        states.waiting.empty() ? std::nullopt : explain_silence(job, states, what_happened(job, *first));
    return names_someone(silence) ? silence : own;
  }
  if (own.culprits.empty() && first->rule->is(Trait::not_finite)) return explain_not_finite(job, own).value_or(own);
  if (first->rule->reason == reasons::kRendezvousFailed) return explain_absent(job, *first, own).value_or(own);
  if (first->weight > kWaitingWeight || !own.culprits.empty()) return own;
  return explain_waiting(job, states, first).value_or(own);
}

// Whoever stops a hung job is not why it failed.
std::optional<Hypothesis> explain_stopped_hang(const Job& job, const RankStates& states, const Event* first) {
  if (first == nullptr || !first->rule->is(Trait::stop) || job.traces.empty() || !dumps_precede(job, *first)) return {};
  std::optional<Hypothesis> hang = explain_waiting(job, states, nullptr);
  if (!hang || hang->reason.empty()) return {};
  hang->notes.push_back("Later, " + lower_first(what_happened(job, *first)) + ".");
  return hang;
}

// A process can die as it exits, when nothing is lost.
bool had_finished(const Job& job, const Event& first) {
  return std::any_of(job.events.begin(), job.events.end(), [&](const Event& event) {
    const bool is_earlier = event.seen->source == first.seen->source && event.seen->line < first.seen->line;
    const bool shares_output = event.pod == first.pod || !event.pod->label.empty();
    return event.rule->fact == Fact::success && is_earlier && shares_output && event.steps_after == 0 &&
           event.seen->attempt == first.seen->attempt;
  });
}

void map_ranks(const Job& job, const RankStates& states, const Event* first, Verdict& verdict) {
  enum Place : char { unseen, guilty, waiting, failing, silent, fine };
  std::vector<Place> places(job.world_size, unseen);
  for (int rank = 0; rank < job.world_size; ++rank) {
    if (states.ranks[rank] == RankStates::State::unseen) continue;
    const Pod* pod = job.pod_of(rank);
    const bool succeeded = pod != nullptr && pod->state != nullptr && pod->state->outcome == PodOutcome::succeeded;
    places[rank] = !verdict.failed() || succeeded ? fine : states.is_waiting(rank) ? waiting : silent;
  }
  for (const Event& event : job.events) {
    const bool alike = first != nullptr && event.is_active_failure() && event.rule->reason == first->rule->reason;
    if (alike && event.rank && !event.rule->waited && places[*event.rank] == silent) places[*event.rank] = failing;
  }
  verdict.world_size = job.world_size;
  for (const Culprit& culprit : verdict.culprits) {
    if (culprit.rank && *culprit.rank < job.world_size) places[*culprit.rank] = guilty;
    verdict.world_size = std::max(verdict.world_size, culprit.rank.value_or(-1) + 1);
  }
  const auto ranks_at = [&](Place place) {
    std::vector<int> ranks;
    for (int rank = 0; rank < job.world_size; ++rank) {
      if (places[rank] == place) ranks.push_back(rank);
    }
    return RankSet(std::move(ranks));
  };
  verdict.waiting = ranks_at(waiting);
  verdict.failing = ranks_at(failing);
  verdict.silent = ranks_at(silent);
  verdict.fine = ranks_at(fine);
  verdict.waiting_ranks = verdict.waiting.text();
  verdict.waiting_count = verdict.waiting.size();
}

// Where the most ranks wait.
std::string waiting_code(const Job& job, const Verdict& verdict) {
  std::map<std::string_view, int> votes;
  for (const auto& [rank, trace] : job.traces) {
    if (verdict.waiting.contains(rank) && !trace->code.empty()) ++votes[trace->code];
  }
  for (const Event& event : job.events) {
    const bool is_waiters_stack =
        event.rule->fact == Fact::frame && (!event.rank || verdict.waiting.contains(*event.rank));
    const bool waited = is_waiters_stack || (event.rule->waited && event.is_active_failure());
    if (waited && !event.field(field::kCode).empty()) ++votes[event.field(field::kCode)];
  }
  const auto most =
      std::max_element(votes.begin(), votes.end(), [](const auto& a, const auto& b) { return a.second < b.second; });
  return most == votes.end() ? "" : std::string(most->first);
}

void describe_failure(const Job& job, const Event* first, const Hypothesis& hypothesis,
                      const PrintCommands& print_commands, Verdict& verdict) {
  verdict.reason = hypothesis.reason.empty() ? first->rule->reason : hypothesis.reason;
  verdict.owner = hypothesis.owner.value_or(first != nullptr ? first->rule->owner : Owner::unknown);
  verdict.certainty = hypothesis.certainty;
  verdict.summary = hypothesis.summary;
  if (first != nullptr && had_finished(job, *first))
    verdict.summary += " The job had already printed that its work was done.";
  if (first != nullptr) verdict.failed_at = first->seen->time;
  std::set<Culprit> culprits;
  for (const Suspect& suspect : hypothesis.culprits) culprits.insert(to_culprit(suspect));
  verdict.culprits.assign(culprits.begin(), culprits.end());
  if (const Pod* pod = hypothesis.culprits.empty() ? nullptr : hypothesis.culprits.front().pod; pod && pod->digest) {
    verdict.culprit_last_lines = pod->digest->last_lines;
  }
  advise(job, first, hypothesis, print_commands, verdict);
  add_evidence(job, first, hypothesis, verdict);
  add_timeline(job, verdict);
}

// A pod that has not started has no output, and the state of one that has succeeded or been deleted says enough.
void describe_no_failure(const Job& job, Verdict& verdict) {
  std::uint64_t lines = 0;
  const Pod* first_unread = nullptr;
  // A file that is named after no pod may be the output of any.
  const bool has_unnamed_output = std::ranges::any_of(job.pods, [](const Pod& pod) {
    return pod.state == nullptr && pod.digest != nullptr && pod.digest->lines > 0 && !pod.digest->is_pod;
  });
  for (const Pod& pod : job.pods) {
    if (pod.digest != nullptr) lines += pod.digest->lines;
    if (has_unnamed_output || !pod.is_unread() || pod.state == nullptr || pod.state->outcome != PodOutcome::running)
      continue;
    if (verdict.unread_pods++ == 0) first_unread = &pod;
  }
  verdict.summary = fmt::format("No failure found in {} line{}", lines, lines == 1 ? "" : "s");
  if (!job.traces.empty())
    verdict.summary += fmt::format(" and {} dump{}", job.traces.size(), job.traces.size() == 1 ? "" : "s");
  if (first_unread != nullptr) {
    const std::string others = verdict.unread_pods > 1 ? fmt::format(" and {} more", verdict.unread_pods - 1) : "";
    verdict.summary += fmt::format(", but the output of pod {}{} was not read", first_unread->name, others);
  }
  verdict.summary += ".";
}

}  // namespace

Verdict judge(const Catalogue& catalogue, std::span<const Digest> digests, std::span<const PodState> pods,
              const PrintCommands& print_commands) {
  const std::optional<std::vector<Digest>> separated = separate_runs_by_time(digests);
  std::vector<const Digest*> pointers;
  for (const Digest& digest : separated ? *separated : digests) pointers.push_back(&digest);
  return judge(catalogue, pointers, pods, std::nullopt, print_commands);
}

Verdict judge(const Catalogue& catalogue, std::span<const Digest* const> digests, std::span<const PodState> pods,
              std::optional<Watched> watched, const PrintCommands& print_commands) {
  std::optional<Breakdown> breakdown;
  if (watched) breakdown.emplace(catalogue, digests, pods, watched->last_progress_at);
  Verdict verdict;
  Job job(catalogue, digests, pods, breakdown);
  const Event* first = order_failures(job);
  drop_stale_traces(job, verdict.notes);
  if (job.restarted || (job.earlier_runs.are_left_out() && first == nullptr)) job.traces.clear();
  const RankStates states(job);
  for (const Digest* digest : digests) verdict.last_step = std::max(verdict.last_step, digest->last_step);

  std::optional<Hypothesis> hypothesis = explain_stopped_hang(job, states, first);
  if (hypothesis) {
    first = nullptr;
  } else {
    hypothesis = explain(job, states, first);
  }
  if (hypothesis) verdict.notes.insert(verdict.notes.end(), hypothesis->notes.begin(), hypothesis->notes.end());
  if (hypothesis && (first != nullptr || !hypothesis->reason.empty())) {
    describe_failure(job, first, *hypothesis, print_commands, verdict);
  } else {
    describe_no_failure(job, verdict);
  }
  map_ranks(job, states, first, verdict);
  if (verdict.failed()) verdict.waiting_code = waiting_code(job, verdict);
  add_notes(job, verdict);
  add_demotions(job, verdict);
  return verdict;
}

}  // namespace whichrank::diagnosis
