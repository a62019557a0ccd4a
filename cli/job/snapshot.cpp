#include "cli/job/snapshot.h"

#include <fmt/core.h>

#include <algorithm>

#include "lib/jobs/attempts.h"
#include "lib/judge/job_judge.h"

namespace whichrank::cli {
namespace {

ProgressReport progress_in(const Digest& digest, const Now& now) {
  if (!digest.last_progress_at) return {};
  ProgressReport progress{.moves = 1, .printed_at = now.to_steady(*digest.last_progress_at)};
  // The process that printed the steps may have died of a later error, in a container that lives on.
  for (const Observation& observation : digest.observations) {
    if (observation.weight == 0 || observation.last_time() <= digest.last_progress_at) continue;
    progress.quiet_since = now.to_steady(*observation.last_time());
  }
  return progress;
}

judge::PodEvidence evidence_of(SeenPod seen, const Now& now) {
  // The reader of its log stands in for a sidecar.
  const bool runs = jobs::state_in_epoch(seen.pod, seen.epoch).outcome == PodOutcome::running || seen.pod.up_since;
  seen.pod.sidecar_running_since = runs ? std::optional(seen.pod.created) : std::nullopt;
  judge::PodEvidence evidence;
  evidence.see(std::move(seen.pod));
  if (!seen.digest) return evidence;
  const ProgressReport progress = progress_in(*seen.digest, now);
  evidence.report = {.digest = std::make_shared<const Digest>(*std::move(seen.digest)), .progress = progress};
  evidence.heard_at = now.steady;
  return evidence;
}

// A server prints no steps.
bool is_ready_server(const judge::PodEvidence& evidence) {
  const jobs::Pod& pod = *evidence.pod;
  return pod.peer.finished || (pod.job.workload.may_idle && pod.ready_since);
}

std::string why_not_known(const judge::JobState& state, const Now& now) {
  if (!state.seen_at()) return "Its logs show no progress, and no operator says that it moves.";
  return fmt::format("Its logs show no progress since {}, and no operator says that it moves.",
                     format_time(now.to_wall(*state.seen_at())));
}

}  // namespace

Snapshot judge_snapshot(const diagnosis::Catalogue& catalogue, std::vector<SeenPod> pods,
                        const std::optional<jobs::Refusal>& refusal, WallTime taken_at) {
  const Now now{.wall = taken_at};
  judge::JobEvidence evidence{.refusal = refusal, .is_final = true};
  judge::JobMemory memory;
  for (SeenPod& seen : pods) {
    if (seen.pod.uid.empty()) seen.pod.uid = seen.pod.state.pod;
    if (seen.epoch && !jobs::is_left_behind(seen.pod, seen.epoch)) memory.later_epochs[seen.pod.uid] = *seen.epoch;
    evidence.pods.push_back(evidence_of(std::move(seen), now));
  }
  judge::JobJudge job_judge(catalogue, {}, std::move(memory), now);
  const judge::JobStatus& status = job_judge.update(evidence, now);

  Snapshot snapshot{.was_stopped = status.was_stopped};
  if (const Verdict* verdict = status.verdict()) {
    snapshot.verdict = *verdict;
  } else if (const Verdict* earlier = status.withdrawn.get()) {
    snapshot.verdict = {.summary = "The job has recovered.",
                        .notes = {fmt::format("Before that, {}: {}", earlier->reason, earlier->summary)},
                        .last_step = earlier->last_step};
  } else if (status.was_stopped && (status.phase == judge::Phase::ended || !status.no_failure)) {
    snapshot.verdict.summary = "The job was stopped, with no failure.";
  } else {
    snapshot.verdict = status.no_failure ? *status.no_failure : Verdict{.summary = "No failure found."};
    const bool is_unknown = status.state.word() == judge::JobState::Word::unknown;
    if (is_unknown && !std::ranges::all_of(evidence.pods, is_ready_server)) {
      snapshot.missing = why_not_known(status.state, now);
    }
  }
  return snapshot;
}

}  // namespace whichrank::cli
