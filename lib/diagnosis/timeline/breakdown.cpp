#include "lib/diagnosis/timeline/breakdown.h"

#include <algorithm>

#include "lib/rules/rule.h"

namespace whichrank::diagnosis {
namespace {

bool is_worker_death(const Catalogue& catalogue, const Observation& observation) {
  const Rule* rule = catalogue.rule(observation.rule);
  return rule != nullptr && rule->fact == Fact::worker_exit;
}

bool is_unhandled_error(const Observation& observation) { return observation.weight > 0 && !observation.handled; }

void lower_to(std::optional<WallTime>& earliest, std::optional<WallTime> time) {
  if (time) earliest = std::min(*time, earliest.value_or(*time));
}

std::optional<WallTime> first_printed_at(const Observation& observation) {
  return observation.time ? observation.time : observation.last_time();
}

// The pod's last progress up to `moment`, as far as its digest tells.
std::optional<WallTime> progress_until(const Digest& digest, std::optional<WallTime> moment) {
  if (!moment || digest.last_progress_at <= moment) return digest.last_progress_at;
  std::optional<WallTime> latest;
  for (const Observation& observation : digest.observations) {
    if (observation.progress_before <= moment) latest = std::max(latest, observation.progress_before);
  }
  return latest;
}

}  // namespace

bool is_communication_failure(const Catalogue& catalogue, const Observation& observation) {
  const Rule* rule = catalogue.rule(observation.rule);
  const ReasonEntry* reason = catalogue.reason(observation.reason);
  const bool is_fatal = rule != nullptr && rule->fatal;
  if (observation.is_followed_by_steps() && !is_fatal) return false;
  return (rule != nullptr && rule->waited) || (reason != nullptr && reason->communication);
}

bool has_died(const PodState* pod) {
  return pod != nullptr && (pod->outcome == PodOutcome::failed || pod->outcome == PodOutcome::oom_killed);
}

bool LoggedFailure::is_outlived(std::optional<WallTime> progress_at) const {
  return deaths == 0 && last_at && progress_at >= *last_at + kProgressPastFailure;
}

std::optional<WallTime> LoggedFailure::began(std::optional<WallTime> progress_at) const {
  const bool first_was_outlived = deaths == 0 && first_at && progress_at >= *first_at + kProgressPastFailure;
  return first_was_outlived ? last_at : first_at;
}

std::optional<LoggedFailure> logged_failure(const Catalogue& catalogue, const Digest& digest) {
  std::optional<LoggedFailure> failure;
  for (const Observation& error : digest.observations) {
    if (!is_unhandled_error(error)) continue;
    const bool is_death = is_worker_death(catalogue, error);
    if (!is_death && !is_communication_failure(catalogue, error)) continue;
    if (!failure) failure.emplace();
    if (is_death) {
      failure->deaths += error.count;
      failure->died_at = std::max(failure->died_at, error.last_time());
    }
    lower_to(failure->first_at, first_printed_at(error));
    failure->last_at = std::max(failure->last_at, error.last_time());
  }
  return failure;
}

Breakdown::Breakdown(const Catalogue& catalogue, std::span<const Digest* const> digests, std::span<const PodState> pods,
                     std::optional<WallTime> known_progress) {
  for (const PodState& pod : pods) {
    // Kubernetes rounds its times down to a second.
    if (has_died(&pod) && pod.ended_at) lower_to(died_at_, *pod.ended_at + 1s);
  }
  for (const Digest* digest : digests) {
    for (const Observation& error : digest->observations) {
      if (!is_unhandled_error(error) || !is_worker_death(catalogue, error)) continue;
      is_logged_ = true;
      lower_to(died_at_, first_printed_at(error));
    }
  }
  // Progress after a restart, or flushed at an exit, says nothing of the errors before it.
  find_progress(digests, died_at_, known_progress);
  std::optional<WallTime> began = died_at_;
  for (const Digest* digest : digests) {
    for (const Observation& error : digest->observations) {
      if (!is_unhandled_error(error) || !is_communication_failure(catalogue, error)) continue;
      const LoggedFailure failure{.first_at = first_printed_at(error), .last_at = error.last_time()};
      if (failure.is_outlived(progress_at_)) continue;
      is_logged_ = true;
      lower_to(began, failure.began(progress_at_));
    }
  }
  find_progress(digests, began, known_progress);
}

bool Breakdown::ended_its_run(const Observation& error) const {
  return died_at_ && error.progress_before && error.progress_before <= died_at_ &&
         error.progress_before >= progress_at_ && error.last_time() > progress_at_;
}

bool Breakdown::moved_on_from(const Observation& error, const Digest& digest) const {
  const Seconds margin = &digest == moved_last_ ? kOwnProgressPastError : kProgressPastFailure;
  return error.last_time() && progress_at_ > *error.last_time() + margin;
}

void Breakdown::find_progress(std::span<const Digest* const> digests, std::optional<WallTime> until,
                              std::optional<WallTime> known) {
  progress_at_.reset();
  for (const Digest* digest : digests) {
    const std::optional<WallTime> moved = progress_until(*digest, until);
    if (moved <= progress_at_) continue;
    progress_at_ = moved;
    moved_last_ = digest;
  }
  if (!until || known <= until) progress_at_ = std::max(progress_at_, known);
}

}  // namespace whichrank::diagnosis
