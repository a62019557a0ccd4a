#include <fmt/core.h>

#include <algorithm>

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

// The first failure is only that ranks waited, or there is none yet. Dumps know more than silence, and silence that
// is complete knows more than RAS.
std::optional<Hypothesis> explain_waiting(const Job& job, const RankStates& states, const Event* first) {
  const bool failed = first != nullptr;
  std::optional<Hypothesis> waits =
      failed || !outlived_its_dumps(job) ? explain_waits(job, states, failed) : std::nullopt;
  if (waits || failed) {
    if (auto mismatch = explain_mismatch(job)) return mismatch;
  }
  if (waits && (!failed || first->rule->weight < kGaveUpWeight)) waits->reason = reasons::kCollectiveStalled;
  if (names_someone(waits)) return waits;

  const bool reported = failed && first->rule->waited;
  const std::string happened = reported || !waits ? (failed ? what_happened(job, *first) : "") : waits->summary;
  // If the dumps account for every wait, a rank that they do not implicate is not to blame for being silent.
  const bool open = waits ? waits->causes.empty() : reported;
  std::optional<Hypothesis> silence = open ? explain_silence(job, states, happened) : std::nullopt;
  std::optional<Hypothesis> ras = !waits || open ? explain_ras(job, states, failed || waits) : std::nullopt;
  if (failed && !waits && !names_someone(silence) && !names_someone(ras)) {
    if (auto stacks = explain_stacks(job, states, happened)) return stacks;
  }
  if (!waits && (!failed || (!reported && !names_someone(ras)))) return failed ? std::nullopt : ras;

  Hypothesis hypothesis{.summary = happened + ".", .certainty = Certainty::unknown};
  if (names_someone(silence) || names_someone(ras)) {
    hypothesis = names_someone(silence) ? *silence : *ras;
    if (names_someone(silence) && names_someone(ras) && ras->culprits[0].rank == silence->culprits[0].rank)
      absorb(hypothesis, ras);
  } else {
    hypothesis.summary = happened + "; the evidence does not single out a rank.";
    absorb(hypothesis, silence);
    if (waits) {
      hypothesis.causes = waits->causes;
      hypothesis.owner = waits->owner;
    } else {
      weigh_timeouts(job, states, hypothesis);
    }
  }
  if (waits) hypothesis.reason = waits->reason;
  absorb(hypothesis, waits);
  return hypothesis;
}

}  // namespace whichrank::diagnosis
