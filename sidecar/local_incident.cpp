#include "sidecar/local_incident.h"

#include <fmt/core.h>

namespace whichrank::sidecar {
namespace {

using judge::Phase;

// A restarted sidecar comes to the same key, and so posts no second Event. Errors that may have been handled share one.
std::string event_key_of(const Snapshot& snapshot, bool is_logged_failure) {
  const Verdict& verdict = snapshot.verdict;
  if (!snapshot.failed) return fmt::format("stall/{}", verdict.last_step.value_or(0));
  if (!is_logged_failure || verdict.evidence.empty()) return "diagnosis";
  return fmt::format("diagnosis/{}:{}", verdict.evidence.front().source, verdict.evidence.front().line);
}

std::int64_t count_errors(const Digest& digest) {
  std::int64_t errors = 0;
  for (const Observation& seen : digest.observations) errors += seen.weight > 0 ? seen.count : 0;
  return errors;
}

}  // namespace

void LocalIncident::on_snapshot(Snapshot& snapshot, const std::optional<judge::LoggedFailure>& logged, SteadyTime now) {
  const std::int64_t deaths = logged ? logged->deaths : 0;
  const std::int64_t errors = count_errors(snapshot.digest);
  if (deaths > deaths_) facts_.died_at = now;
  if (errors > errors_) last_error_at_ = now;
  deaths_ = deaths;
  errors_ = errors;
  needs_progress_ = logged.has_value();
  facts_.failing = snapshot.failed;

  const bool is_alarm = !snapshot.failed && snapshot.verdict.failed() && !snapshot.tentative;
  if (is_alarm) {
    incident_.on_stall_verdict(now);
    stall_ = snapshot.verdict;
  } else if (snapshot.failed) {
    incident_.advance(facts_, now);
    incident_.on_failure_verdict();
    if (stall_ && judge::replaces_stall(snapshot.verdict, !stall_->culprits.empty())) {
      stall_.reset();
      event_key_.clear();
    }
  }
  if (stall_) {
    snapshot.verdict = *stall_;
    snapshot.tentative = false;
  }
  if (event_key_.empty() && incident_.has_verdict()) event_key_ = event_key_of(snapshot, logged.has_value());
  snapshot.event_key = event_key_;
}

std::optional<LocalIncident::Recovery> LocalIncident::advance(std::optional<SteadyTime> moved_at, SteadyTime now) {
  facts_.moved_at = moved_at;
  const bool still_prints = !needs_progress_ && printed_at_ >= last_error_at_ + judge::kReadySpan;
  facts_.cleared = incident_.phase() == Phase::failed && !stall_ && (!facts_.failing || still_prints);
  if (incident_.advance(facts_, now) != Phase::recovered) return std::nullopt;

  Recovery recovery;
  if (facts_.failing) recovery.forget_before = incident_.next_epoch();
  *this = {};
  return recovery;
}

}  // namespace whichrank::sidecar
