#include "lib/judge/precedence.h"

#include <fmt/core.h>

#include <algorithm>

#include "lib/judge/waste.h"
#include "lib/rules/rule.h"

namespace whichrank::judge {
namespace {

using Choice = Precedence::Choice;

constexpr Precedence kReplace{Choice::replace, ""};
constexpr Precedence kKeepProven{Choice::keep, "it is proven"};
constexpr Precedence kKeepHang{Choice::keep, "the job hung before it was stopped"};
constexpr Precedence kKeepCulprit{Choice::keep, "it names a culprit that the later evidence does not"};
// Kubernetes rounds its times down to a second.
constexpr Seconds kFailureTimeError = 1s;

bool is_same_place(const Culprit& a, const Culprit& b) {
  if (a.rank && b.rank) return a.rank == b.rank;
  return a.pod.empty() || b.pod.empty() ? !a.node.empty() && a.node == b.node : a.pod == b.pod;
}

bool share_a_culprit(const Verdict& a, const Verdict& b) {
  return std::ranges::find_first_of(a.culprits, b.culprits, is_same_place) != a.culprits.end();
}

bool loses_proof(const Verdict& earlier, const Verdict& later) {
  return earlier.certainty.is_proven() && !later.certainty.is_proven();
}

bool loses_culprit(const Verdict& earlier, const Verdict& later) {
  return !earlier.culprits.empty() && later.culprits.empty();
}

Precedence stall_after_stall(const Verdict& earlier, const Verdict& later) {
  if (earlier.kind == VerdictKind::pause) return kReplace;
  if (later.kind == VerdictKind::pause) return {Choice::keep, "an alarm is not turned back into a pause"};
  if (is_waste(earlier)) return kReplace;
  if (is_waste(later)) return {Choice::keep, "the job stands still"};
  if (loses_proof(earlier, later)) return kKeepProven;
  return loses_culprit(earlier, later) ? kKeepCulprit : kReplace;
}

Precedence failure_after_stall(const diagnosis::Catalogue& catalogue, const Verdict& stall, const Verdict& failure,
                               bool was_stopped) {
  if (is_waste(stall)) {
    const bool comes_of_stop =
        failure.reason == reasons::kProcessKilled || is_of_victims(failure) || is_of_communication(catalogue, failure);
    return was_stopped && comes_of_stop ? Precedence{Choice::keep, "the job was stopped afterwards"} : kReplace;
  }
  const bool is_alarm = stall.kind == VerdictKind::stall;
  const bool explains_silence = stall.reason == reasons::kPeerSilent && failure.certainty.is_proven();
  if (explains_silence && (stall.culprits.empty() || share_a_culprit(stall, failure))) return kReplace;
  if (is_alarm && (was_stopped || failure.reason == reasons::kProcessKilled)) return kKeepHang;

  const bool says_more = !stall.culprits.empty() && !failure.certainty.is_proven();
  // A transport fails in many ways when the node at its other end has died.
  const bool follows = stall.reason == reasons::kPeerSilent
                           ? is_of_communication(catalogue, failure)
                           : stall.reason != reasons::kPeerPending && is_of_victims(failure);
  if (says_more && follows) {
    return {Choice::join, "it was seen while the job stood still"};
  }
  // A pause may have been a checkpoint that had nothing to do with the failure.
  if (!is_alarm) return kReplace;
  if (loses_proof(stall, failure)) return kKeepProven;
  return loses_culprit(stall, failure) ? kKeepCulprit : kReplace;
}

Precedence failure_after_failure(const Verdict& earlier, const Verdict& later, bool was_stopped) {
  if (loses_proof(earlier, later)) return kKeepProven;
  const bool is_refinement = earlier.reason == later.reason && share_a_culprit(earlier, later);
  if (is_refinement) return kReplace;
  const bool says_more = !earlier.culprits.empty() || earlier.reason == reasons::kProcessKilled;
  const bool comes_of_stop = later.reason == reasons::kProcessKilled || (is_of_victims(later) && says_more);
  if (was_stopped && comes_of_stop) return {Choice::keep, "the job was stopped afterwards"};
  const bool began_earlier = later.failed_at && earlier.failed_at > *later.failed_at - kFailureTimeError;
  return earlier.certainty.is_proven() && !began_earlier ? kKeepProven : kReplace;
}

}  // namespace

bool is_of_communication(const diagnosis::Catalogue& catalogue, const Verdict& failure) {
  const diagnosis::ReasonEntry* reason = catalogue.reason(failure.reason);
  return reason != nullptr && reason->communication;
}

bool is_of_victims(const Verdict& failure) {
  constexpr std::array<std::string_view, 5> kReasonsOfVictims = {reasons::kCollectiveTimeout,
                                                                 reasons::kCollectiveStalled, reasons::kWatchdogHang,
                                                                 reasons::kPeerLost, reasons::kRendezvousFailed};
  return std::ranges::count(kReasonsOfVictims, failure.reason) > 0;
}

Precedence precedence_of(const diagnosis::Catalogue& catalogue, const Verdict& earlier, const Verdict& later,
                         bool was_stopped) {
  const bool has_failed = earlier.kind == VerdictKind::failure;
  if (later.kind != VerdictKind::failure) {
    return has_failed ? Precedence{Choice::keep, "the job has failed"} : stall_after_stall(earlier, later);
  }
  return has_failed ? failure_after_failure(earlier, later, was_stopped)
                    : failure_after_stall(catalogue, earlier, later, was_stopped);
}

bool knows_less(const Verdict& own, std::int64_t digests, const Standing& inherited) {
  const auto names_a_pod = [](const Verdict& verdict) {
    return std::ranges::any_of(verdict.culprits, [](const Culprit& culprit) { return !culprit.pod.empty(); });
  };
  const Verdict& theirs = *inherited.verdict;
  if (own.certainty.is_proven() && !theirs.certainty.is_proven()) return false;
  if (names_a_pod(theirs) && is_of_victims(own)) return true;
  return digests <= inherited.digests && (!names_a_pod(own) || names_a_pod(theirs));
}

Verdict join(const Verdict& stall, const Verdict& failure) {
  Verdict joined = stall;
  joined.kind = VerdictKind::failure;
  // A mismatch is the cause of the timeout that it ends in.
  if (stall.reason != reasons::kCollectiveMismatch) joined.reason = failure.reason;
  joined.failed_at = failure.failed_at;
  joined.last_step = std::max(stall.last_step, failure.last_step);
  joined.evidence.insert(joined.evidence.end(), failure.evidence.begin(), failure.evidence.end());
  joined.notes.push_back(
      fmt::format("That was seen while the job stood still. Then it failed with {}.", failure.reason));
  if (joined.waiting_code.empty()) joined.waiting_code = failure.waiting_code;
  if (share_a_culprit(stall, failure)) joined.culprit_last_lines = failure.culprit_last_lines;
  return joined;
}

}  // namespace whichrank::judge
