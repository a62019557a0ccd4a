#include "lib/diagnosis/analyzers/proof.h"

#include <algorithm>

#include "lib/diagnosis/timeline/survival.h"

namespace whichrank::diagnosis {
namespace {

// When every rank raises one exception, the launcher reports the first exit and stops the other ranks.
bool some_process_died_of(const Job& job, const Event& failure) {
  return std::ranges::any_of(job.events, [&](const Event& event) {
    const bool counts =
        event.relevance == Event::Relevance::active || event.relevance == Event::Relevance::later_attempt;
    return counts && event.fate == Fate::fatal && event.rule == failure.rule &&
           event.field(field::kException) == failure.field(field::kException) &&
           event.field(field::kCode) == failure.field(field::kCode);
  });
}

std::optional<Proof> proof_of(const Job& job, const Event& failure) {
  if (failure.rule->confirms.empty()) return std::nullopt;
  if (failure.source == Event::Source::pod_status) {
    // An exit code is the program's own word, and may mean anything.
    const PodState& state = *failure.pod->state;
    if (state.outcome == PodOutcome::failed && !state.never_ran) return std::nullopt;
    return Proof::cluster_outcome;
  }
  if (!some_process_died_of(job, failure)) return std::nullopt;
  return is_exception(failure) && !failure.rule->fatal ? Proof::uncaught_exception : Proof::fatal_message;
}

}  // namespace

Certainty certainty_of(const Job& job, const Event& failure) {
  if (const std::optional<Proof> proof = proof_of(job, failure)) return Certainty::proven_by(*proof);
  const bool states_a_cause = failure.rule->weight > kWaitingWeight || !failure.rule->confirms.empty();
  return states_a_cause ? Certainty::likely : Certainty::unknown;
}

}  // namespace whichrank::diagnosis
