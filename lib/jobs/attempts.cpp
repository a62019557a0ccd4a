#include "lib/jobs/attempts.h"

#include <fmt/core.h>

#include "lib/base/text.h"
#include "lib/jobs/kinds.h"

namespace whichrank::jobs {
namespace {

bool has_dropped_out(const Pod& pod) {
  return pod.peer.finished && (pod.deleting || pod.state.outcome != PodOutcome::succeeded);
}

// Pods that ran together cannot have one name, and none of them ended before another was created.
bool came_after_end_of(const Pod& pod, const Pod& earlier) {
  if (!earlier.peer.finished) return false;
  const std::optional<WallTime> end = earlier.job.left_at ? earlier.job.left_at : earlier.state.ended_at;
  return pod.state.pod == earlier.state.pod ||
         (end && pod.created > earlier.created && std::chrono::floor<std::chrono::seconds>(*end) <= pod.created);
}

}  // namespace

std::string unit_of(const Pod& pod, bool seen_to_span_pods) {
  const JobRef& job = pod.job;
  if (!job.workload.is_independent || (seen_to_span_pods && !job.workload_declared)) return "";
  return job.slot.empty() ? pod.uid : job.slot;
}

std::string job_key(const Pod& pod, const std::string& unit) {
  return fmt::format("{:016x}", stable_hash(pod.job.key + "#" + unit));
}

bool begins_attempt_after(const Pod& pod, const Pod& earlier, std::optional<WallTime> epoch) {
  if (pod.job.attempt != earlier.job.attempt) return true;
  // A replacement with which the job recovered has joined the survivors.
  if (pod.created <= epoch || is_left_behind(earlier, epoch)) return false;
  const bool may_share = !pod.job.workload.is_independent || pod.verdict_label == earlier.verdict_label;
  if (may_share && !pod.verdict_label.empty() && !earlier.verdict_label.empty())
    return pod.verdict_label != earlier.verdict_label;
  if (earlier.job.slot == pod.job.slot && earlier.job.slot_attempt != pod.job.slot_attempt) return true;
  if (came_after_end_of(pod, earlier) && kind_of(pod.job).reuses_names) return true;
  if (!has_dropped_out(earlier) || earlier.job.slot != pod.job.slot) return false;
  // Without slots, only a pod that came after the other's end can be its replacement.
  return !pod.job.slot.empty() || earlier.state.ended_at <= pod.created;
}

bool is_left_behind(const Pod& pod, std::optional<WallTime> epoch) {
  return epoch && has_dropped_out(pod) && state_in_epoch(pod, epoch).ended_at < epoch;
}

const PodState& state_in_epoch(const Pod& pod, std::optional<WallTime> epoch) {
  return pod.state_since_restart && pod.state.ended_at < epoch ? *pod.state_since_restart : pod.state;
}

}  // namespace whichrank::jobs
