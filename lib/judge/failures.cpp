#include "lib/judge/failures.h"

#include <algorithm>
#include <map>

#include "lib/judge/incident.h"
#include "lib/rules/rule.h"

namespace whichrank::judge {
namespace {

using diagnosis::Catalogue;

// A container died of an error that came this shortly before its exit, or this near the end of its output.
constexpr Seconds kTeardownTime = 2min;
constexpr std::int64_t kTeardownLines = 20;
// Progress this long after an error is not buffered output that a dying process flushed.
constexpr Seconds kLongestFlush = 1min;

bool is_worker_death(const Catalogue& catalogue, const Observation& seen) {
  const diagnosis::Rule* rule = catalogue.rule(seen.rule);
  return rule != nullptr && rule->fact == diagnosis::Fact::worker_exit;
}

bool is_communication_failure(const Catalogue& catalogue, const Observation& seen) {
  const diagnosis::Rule* rule = catalogue.rule(seen.rule);
  const diagnosis::ReasonEntry* reason = catalogue.reason(seen.reason);
  const bool is_fatal = rule != nullptr && rule->fatal;
  if (seen.steps_after > 1 && !is_fatal && !seen.uncaught) return false;
  return (rule != nullptr && rule->waited) || (reason != nullptr && reason->communication);
}

bool is_error(const Observation& seen) { return seen.weight > 0 && !seen.handled; }

void keep_earliest(std::optional<WallTime>& earliest, std::optional<WallTime> time) {
  if (time) earliest = std::min(*time, earliest.value_or(*time));
}

std::optional<WallTime> first_time(const Observation& seen) { return seen.time ? seen.time : seen.last_time(); }

bool has_died(const PodState* pod) {
  return pod != nullptr && (pod->outcome == PodOutcome::failed || pod->outcome == PodOutcome::oom_killed);
}

// The pod's last progress up to `moment`, as far as its digest tells.
std::optional<WallTime> progress_until(const Digest& digest, std::optional<WallTime> moment) {
  if (!moment || digest.last_progress_at <= moment) return digest.last_progress_at;
  std::optional<WallTime> latest;
  for (const Observation& seen : digest.observations) {
    if (seen.progress_before <= moment) latest = std::max(latest, seen.progress_before);
  }
  return latest;
}

// How a job came to fail, as far as that bears on which errors count.
class Breakdown {
 public:
  Breakdown(const Catalogue& catalogue, std::span<const Digest> digests, std::span<const PodState> pods,
            std::optional<WallTime> known_progress) {
    for (const PodState& pod : pods) {
      // Kubernetes rounds its times down to a second.
      if (has_died(&pod) && pod.ended_at) keep_earliest(died_at_, *pod.ended_at + 1s);
    }
    for (const Digest& digest : digests) {
      for (const Observation& seen : digest.observations) {
        if (!is_error(seen) || !is_worker_death(catalogue, seen)) continue;
        is_logged_ = true;
        keep_earliest(died_at_, first_time(seen));
      }
    }
    // Progress after a restart, or flushed at an exit, says nothing of the errors before it.
    find_progress(digests, died_at_, known_progress);
    std::optional<WallTime> began = died_at_;
    for (const Digest& digest : digests) {
      for (const Observation& seen : digest.observations) {
        const LoggedFailure one{.first_at = first_time(seen), .last_at = seen.last_time()};
        if (!is_error(seen) || !is_communication_failure(catalogue, seen) || one.is_outlived(progress_at_)) continue;
        is_logged_ = true;
        keep_earliest(began, one.began(progress_at_));
      }
    }
    find_progress(digests, began, known_progress);
  }

  // The steps that followed it were those of restarted workers.
  bool ended_its_run(const Observation& seen) const {
    return died_at_ && seen.progress_before && seen.progress_before <= died_at_ &&
           seen.progress_before >= progress_at_ && seen.last_time() > progress_at_;
  }

  bool was_survived(const Observation& seen, const Digest& digest, const PodState* pod) const {
    const std::optional<WallTime> at = seen.last_time();
    const Seconds margin = &digest == moved_last_ ? kLongestFlush : kFlushMargin + kProgressSpan;
    const bool job_moved_on = at && progress_at_ > *at + margin;
    if (has_died(pod)) {
      if (!at || !pod->ended_at) return false;
      const bool is_recent = *pod->ended_at - *at <= kTeardownTime;
      // Pods that are loosely coupled step on while one of them goes down, so their progress does not clear it.
      if (is_recent && !is_logged_) return false;
      const bool is_last_word = static_cast<std::int64_t>(digest.lines) - seen.order <= kTeardownLines;
      if (!job_moved_on && (is_recent || is_last_word || seen.uncaught)) return false;
    }
    // A rank that raised an exception may hang in its teardown. Its container lives on, but its peers time out.
    return job_moved_on || !is_logged_;
  }

 private:
  void find_progress(std::span<const Digest> digests, std::optional<WallTime> until, std::optional<WallTime> known) {
    progress_at_.reset();
    for (const Digest& digest : digests) {
      const std::optional<WallTime> moved = progress_until(digest, until);
      if (moved <= progress_at_) continue;
      progress_at_ = moved;
      moved_last_ = &digest;
    }
    if (!until || known <= until) progress_at_ = std::max(progress_at_, known);
  }

  bool is_logged_ = false;  // by a failed collective or a dead worker
  std::optional<WallTime> died_at_;
  std::optional<WallTime> progress_at_;
  const Digest* moved_last_ = nullptr;
};

}  // namespace

bool LoggedFailure::is_outlived(std::optional<WallTime> progress_at) const {
  return deaths == 0 && last_at && progress_at >= *last_at + kFlushMargin + kProgressSpan;
}

std::optional<WallTime> LoggedFailure::began(std::optional<WallTime> progress_at) const {
  const bool first_was_outlived = deaths == 0 && first_at && progress_at >= *first_at + kFlushMargin + kProgressSpan;
  return first_was_outlived ? last_at : first_at;
}

std::optional<LoggedFailure> logged_failure(const Catalogue& catalogue, const Digest& digest) {
  std::optional<LoggedFailure> failure;
  for (const Observation& seen : digest.observations) {
    if (!is_error(seen)) continue;
    const bool is_death = is_worker_death(catalogue, seen);
    if (!is_death && !is_communication_failure(catalogue, seen)) continue;
    if (!failure) failure.emplace();
    if (is_death) {
      failure->deaths += seen.count;
      failure->died_at = std::max(failure->died_at, seen.last_time());
    }
    keep_earliest(failure->first_at, first_time(seen));
    failure->last_at = std::max(failure->last_at, seen.last_time());
  }
  return failure;
}

void mark_survived_errors(const Catalogue& catalogue, std::span<Digest> digests, std::span<const PodState> pods,
                          std::optional<WallTime> known_progress) {
  std::map<std::string_view, const PodState*> pod_named;
  for (const PodState& pod : pods) pod_named[pod.pod] = &pod;

  const Breakdown breakdown(catalogue, digests, pods, known_progress);
  for (Digest& digest : digests) {
    const PodState* pod = pod_named[digest.pod];
    for (Observation& seen : digest.observations) {
      if (breakdown.ended_its_run(seen)) seen.steps_after = 0;
      seen.survived = is_error(seen) && !is_worker_death(catalogue, seen) && breakdown.was_survived(seen, digest, pod);
      // The judge finds the waiting ranks again in what is left.
      if (seen.survived && is_communication_failure(catalogue, seen)) digest.waiting = {};
    }
  }
}

Verdict judge_outputs(const Catalogue& catalogue, std::span<const Digest* const> digests,
                      std::span<const PodState> pods, std::optional<WallTime> known_progress,
                      const diagnosis::PrintCommands& print_commands) {
  std::vector<Digest> marked;
  marked.reserve(digests.size());
  for (const Digest* digest : digests) marked.push_back(*digest);
  mark_survived_errors(catalogue, marked, pods, known_progress);
  return diagnosis::judge(catalogue, marked, pods, print_commands);
}

bool replaces_stall(const Verdict& failure, bool stall_has_culprit) {
  return failure.reason != reasons::kProcessKilled && (!failure.culprits.empty() || !stall_has_culprit);
}

}  // namespace whichrank::judge
