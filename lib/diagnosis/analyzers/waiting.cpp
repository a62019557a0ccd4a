// The analyzers of a job whose first failure is only that ranks waited, or that has none yet.

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "lib/diagnosis/analyzers/hypothesis.h"

namespace whichrank::diagnosis {
namespace {

void absorb(Hypothesis& hypothesis, const std::optional<Hypothesis>& other) {
  if (!other) return;
  hypothesis.evidence.insert(hypothesis.evidence.end(), other->evidence.begin(), other->evidence.end());
  hypothesis.notes.insert(hypothesis.notes.end(), other->notes.begin(), other->notes.end());
}

// What the timeouts' own numbers say, where nothing names a rank.
void weigh_timeouts(const Job& job, const RankStates& states, Hypothesis& hypothesis) {
  const Event* earliest = nullptr;
  const Event* latest = nullptr;
  for (const Event& event : job.events) {
    if (!event.is_active_failure() || !event.is_timeout() || !event.rank || !event.number("sequence")) continue;
    if (earliest == nullptr || event.number("sequence") < earliest->number("sequence")) earliest = &event;
    if (latest == nullptr || event.number("sequence") > latest->number("sequence")) latest = &event;
  }
  if (earliest == nullptr) return;
  if (earliest->number("sequence") != latest->number("sequence")) {
    hypothesis.notes.push_back(fmt::format(
        "Ranks waited in different collectives, from #{} to #{}: in different groups, or after different calls.",
        earliest->field("sequence"), latest->field("sequence")));
  } else if (earliest->number("sequence") <= 1 && job.world_size > 1 && states.waiting.size() == job.world_size) {
    hypothesis.notes.emplace_back("Every rank entered the job's first collective, so none was slow or absent.");
    hypothesis.causes = {"transport-setting", "p2p-broken", "acs-enabled", "firewall-or-routing"};
  }
}

// What every analyzer is given.
struct Waiting {
  Waiting(const Job& of_job, const RankStates& rank_states, const Event* first)
      : job(of_job), states(rank_states), has_failed(first != nullptr), is_reported(has_failed && first->rule->waited) {
    if (has_failed || !outlived_its_dumps(job)) by_dumps = explain_waits(job, states, has_failed);
    if (by_dumps && (!has_failed || first->rule->weight < kGaveUpWeight))
      by_dumps->reason = reasons::kCollectiveStalled;
    if (by_dumps && !is_reported) {
      happened = by_dumps->summary;
    } else if (has_failed) {
      happened = what_happened(job, *first);
    }
  }

  bool shows_wait() const { return is_reported || by_dumps; }
  // A rank that the dumps do not implicate is then not to blame for being silent or behind.
  bool do_dumps_account_for_it() const { return by_dumps && !by_dumps->causes.empty(); }

  const Job& job;
  const RankStates& states;
  bool has_failed = false;
  bool is_reported = false;            // the first failure says that its rank waited
  std::optional<Hypothesis> by_dumps;  // if they show a wait
  std::string happened;
};

struct Analysis {
  std::optional<Hypothesis> hypothesis;
  bool is_conclusive = false;  // or else it only adds its evidence and notes
};

Hypothesis with_dumps(const Waiting& waiting, Hypothesis hypothesis) {
  if (waiting.by_dumps) hypothesis.reason = waiting.by_dumps->reason;
  absorb(hypothesis, waiting.by_dumps);
  return hypothesis;
}

std::optional<Hypothesis> ask_ras(const Waiting& waiting) {
  if (waiting.do_dumps_account_for_it()) return std::nullopt;
  return explain_ras(waiting.job, waiting.states, waiting.has_failed || waiting.by_dumps);
}

Analysis by_mismatch(const Waiting& waiting) {
  if (!waiting.has_failed && !waiting.by_dumps) return {};
  std::optional<Hypothesis> mismatch = explain_mismatch(waiting.job);
  return mismatch ? Analysis{std::move(mismatch), true} : Analysis();
}

Analysis by_wait_graph(const Waiting& waiting) {
  return names_someone(waiting.by_dumps) ? Analysis{waiting.by_dumps, true} : Analysis();
}

Analysis by_silence(const Waiting& waiting) {
  if (!waiting.shows_wait() || waiting.do_dumps_account_for_it()) return {};
  std::optional<Hypothesis> silence = explain_silence(waiting.job, waiting.states, waiting.happened);
  if (!names_someone(silence)) return {std::move(silence)};
  const std::optional<Hypothesis> ras = ask_ras(waiting);
  if (names_someone(ras) && ras->culprits[0].rank == silence->culprits[0].rank) absorb(*silence, ras);
  return {with_dumps(waiting, *std::move(silence)), true};
}

Analysis by_ras(const Waiting& waiting) {
  std::optional<Hypothesis> ras = ask_ras(waiting);
  if (names_someone(ras)) return {with_dumps(waiting, *std::move(ras)), true};
  const bool is_only_evidence = !waiting.has_failed && !waiting.by_dumps;
  return is_only_evidence ? Analysis{std::move(ras), true} : Analysis();
}

Analysis by_printed_stacks(const Waiting& waiting) {
  if (!waiting.has_failed || waiting.by_dumps) return {};
  std::optional<Hypothesis> stacks = explain_stacks(waiting.job, waiting.states, waiting.happened);
  return stacks ? Analysis{std::move(stacks), true} : Analysis();
}

// Strongest evidence first. Each checks its own preconditions, and the first that is conclusive wins.
constexpr std::array kWaitAnalyzers = {by_mismatch, by_wait_graph, by_silence, by_ras, by_printed_stacks};

std::optional<Hypothesis> without_culprit(const Waiting& waiting, const std::vector<Hypothesis>& supporting) {
  if (!waiting.shows_wait()) return std::nullopt;
  Hypothesis hypothesis{.summary = waiting.happened + "; the evidence does not single out a rank.",
                        .certainty = Certainty::unknown};
  for (const Hypothesis& other : supporting) absorb(hypothesis, other);
  if (waiting.by_dumps) {
    hypothesis.causes = waiting.by_dumps->causes;
    hypothesis.owner = waiting.by_dumps->owner;
  } else {
    weigh_timeouts(waiting.job, waiting.states, hypothesis);
  }
  return with_dumps(waiting, std::move(hypothesis));
}

}  // namespace

bool names_someone(const std::optional<Hypothesis>& hypothesis) { return hypothesis && !hypothesis->culprits.empty(); }

std::string what_happened(const Job& job, const Event& first) {
  const auto differs = [&](const Event& event) {
    return event.is_active_failure() && event.rule == first.rule && event.field("sequence") != first.field("sequence");
  };
  Fields fields = first.seen->fields;
  if (!first.field("operation").empty()) {
    const bool several = std::any_of(job.events.begin(), job.events.end(), differs);
    fields["collective"] =
        name_operation(first.field("operation"), first.number("sequence")) + (several ? " and others" : "");
  }
  return clause(name_printers(job, first), fill(first.rule->says, fields));
}

std::optional<Hypothesis> explain_waiting(const Job& job, const RankStates& states, const Event* first) {
  const Waiting waiting(job, states, first);
  std::vector<Hypothesis> supporting;
  for (const auto analyze : kWaitAnalyzers) {
    Analysis analysis = analyze(waiting);
    if (analysis.is_conclusive) return std::move(analysis.hypothesis);
    if (analysis.hypothesis) supporting.push_back(*std::move(analysis.hypothesis));
  }
  return without_culprit(waiting, supporting);
}

}  // namespace whichrank::diagnosis
