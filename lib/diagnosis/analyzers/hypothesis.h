#pragma once

#include <string>
#include <vector>

#include "lib/base/text.h"
#include "lib/diagnosis/timeline/job.h"
#include "lib/model/verdict.h"

namespace whichrank::diagnosis {

struct Suspect {
  std::optional<int> rank;
  const Pod* pod = nullptr;
  std::string host;  // where nothing but an address or a hostname is known
};

// One way of reading the evidence: what happened, and who did it.
struct Hypothesis {
  std::string reason;  // empty keeps that of the first failure
  std::vector<Suspect> culprits;
  std::string summary;
  std::optional<Owner> owner;  // empty keeps the rule's
  Certainty certainty = Certainty::likely;
  std::vector<std::string> causes;  // before the rule's
  bool only_these_causes = false;   // the rule's are then listed only if a check has spoken of them
  std::string confirms;
  std::vector<Evidence> evidence;
  std::vector<std::string> notes;
};

// Where each rank stands, by logs and dumps together.
struct RankStates {
  explicit RankStates(const Job& job);

  enum class State : char { unseen, quiet, idle, waiting };
  std::vector<State> ranks;
  RankSet waiting;

  bool is_waiting(int rank) const { return rank >= 0 && rank < std::ssize(ranks) && ranks[rank] == State::waiting; }
};

// Forgets dumps that an earlier attempt or an earlier pause left behind, and says so.
void drop_stale_traces(Job& job, std::vector<std::string>& notes);

// Whether the job is known to have gone on after its dumps were taken.
bool outlived_its_dumps(const Job& job);

// Whether the dumps show the job as it stood well before it was stopped.
bool dumps_precede(const Job& job, const Event& stop);

bool names_someone(const std::optional<Hypothesis>& hypothesis);

// For a job whose `first` failure is only that ranks waited, or that has none yet.
std::optional<Hypothesis> explain_waiting(const Job& job, const RankStates& states, const Event* first);

// Each gives nothing when its kind of evidence is absent or says nothing.
std::optional<Hypothesis> explain_mismatch(const Job& job);
std::optional<Hypothesis> explain_waits(const Job& job, const RankStates& states, bool timed_out);
std::optional<Hypothesis> explain_silence(const Job& job, const RankStates& states, const std::string& what_happened);
std::optional<Hypothesis> explain_ras(const Job& job, const RankStates& states, bool failed);
std::optional<Hypothesis> explain_stacks(const Job& job, const RankStates& states, const std::string& what_happened);

// These find the culprit of a failure that `raised` describes without one.
std::optional<Hypothesis> explain_not_finite(const Job& job, const Hypothesis& raised);
std::optional<Hypothesis> explain_absent(const Job& job, const Event& first, const Hypothesis& raised);

// For a failure that a rule describes by itself.
Hypothesis explain_failure(const Job& job, const RankStates& states, const Event& first);

// "Rank 2 (pod trainer-2)", "Ranks 9, 14", "Pod trainer-1".
std::string name_suspects(const Job& job, const std::vector<Suspect>& suspects);
std::string name_ranks(const RankSet& ranks);                                             // "ranks 0-18, 20-63"
std::string name_operation(std::string_view name, std::optional<std::int64_t> sequence);  // "ALLREDUCE #4"
std::string name_printers(const Job& job, const Event& first);
// "Ranks 0, 1, 3 timed out in ALLREDUCE #4"
std::string what_happened(const Job& job, const Event& first);
// Rules say what one process did, so their verb must be made to agree.
std::string clause(const std::string& who, const std::string& says);

// Whether the job's log shows that it uses RDMA.
bool uses_rdma(const Job& job);

std::vector<Suspect> suspects_of(const Job& job, const std::vector<int>& ranks);
Culprit to_culprit(const Suspect& suspect);

}  // namespace whichrank::diagnosis
