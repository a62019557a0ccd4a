#include "lib/judge/evidence.h"

#include <fmt/core.h>

#include <algorithm>

#include "lib/jobs/attempts.h"

namespace whichrank::judge {
namespace {

constexpr std::size_t kMostFailuresOfPod = 8;

const PodState& present_state(const jobs::Pod& pod) {
  return pod.state_since_restart ? *pod.state_since_restart : pod.state;
}

// The first word of how a pod ended has the true time and cause. What is done to it afterwards says nothing.
bool hides_its_end(const jobs::Pod& before, const jobs::Pod& after) {
  const PodOutcome outcome = present_state(before).outcome;
  if (outcome == PodOutcome::deleted) return after.deleting || after.state.outcome != PodOutcome::running;
  return before.peer.finished && after.peer.finished && jobs::is_failure(outcome) && after.state.outcome != outcome;
}

const PodState* first_failure_in(const PodEvidence& evidence, std::optional<WallTime> epoch) {
  if (!evidence.failures) return nullptr;
  const auto first =
      std::ranges::find_if(*evidence.failures, [&](const PodState& failure) { return failure.ended_at >= epoch; });
  return first == evidence.failures->end() ? nullptr : &*first;
}

}  // namespace

void PodEvidence::see(jobs::Pod changed) {
  if (pod && hides_its_end(*pod, changed)) {
    changed.state = pod->state;
    changed.state_since_restart = pod->state_since_restart;
  }
  pod = std::make_shared<const jobs::Pod>(std::move(changed));

  // A blocked pod is not kept as failed, because it passes once its node is repaired.
  const PodState& state = pod->state;
  if (!jobs::is_failure(state.outcome) || state.outcome == PodOutcome::blocked) return;
  if (failures && failures->back().ended_at >= state.ended_at) return;
  std::vector<PodState> all = failures ? *failures : std::vector<PodState>();
  if (all.size() == kMostFailuresOfPod) all.erase(all.begin() + 1);  // the first may still explain the rest
  all.push_back(state);
  failures = std::make_shared<const std::vector<PodState>>(std::move(all));
}

void PodEvidence::see_gone(const Now& now) {
  gone_since = now.steady;
  jobs::Pod gone = *pod;
  gone.peer.finished = true;
  gone.deleting = true;
  gone.up_since.reset();
  PodState& last = gone.state_since_restart ? *gone.state_since_restart : gone.state;
  if (!last.ended_at && last.outcome != PodOutcome::succeeded && !jobs::is_failure(last.outcome)) {
    last.outcome = PodOutcome::deleted;
    last.ended_at = now.wall;
  }
  pod = std::make_shared<const jobs::Pod>(std::move(gone));
}

void PodEvidence::see_activity(Activity seen, SteadyTime received_at) {
  stall::ReportedActivity next = activity ? *activity : stall::ReportedActivity();  // it has learned the pod's clock
  next.set(std::move(seen), received_at);
  activity = std::make_shared<const stall::ReportedActivity>(std::move(next));
}

jobs::Pod local_pod(const LocalProcess& process) {
  jobs::Pod pod{.uid = process.name,
                .created = process.started_at,
                .state = {.pod = process.name, .node = process.node, .is_local = true},
                .gpus = 1,
                .up_since = process.started_at,
                .sidecar_running_since = process.started_at};
  pod.job.workload.may_idle = process.may_idle;
  if (process.exit_code) {
    pod.work_ended = true;
    pod.peer.finished = true;
    pod.up_since.reset();
    pod.sidecar_running_since.reset();
    pod.state.outcome = PodOutcome::succeeded;
  }
  if (process.told_to_stop_at) {
    pod.deleting = true;
    pod.state.outcome = PodOutcome::deleted;
    pod.state.exit_code = process.exit_code;
    pod.state.message = "it was told to stop";
    pod.state.ended_at = process.told_to_stop_at;
  } else if (process.exit_code.value_or(0) != 0) {
    pod.state.outcome = PodOutcome::failed;
    pod.state.exit_code = process.exit_code;
    pod.state.message = fmt::format("the command ended with exit code {}", *process.exit_code);
    pod.state.ended_at = process.ended_at;
  }
  return pod;
}

const PodState& state_in(const PodEvidence& evidence, std::optional<WallTime> epoch) {
  const PodState* failure = first_failure_in(evidence, epoch);
  return failure != nullptr ? *failure : jobs::state_in_epoch(*evidence.pod, epoch);
}

bool is_left_behind(const PodEvidence& evidence, std::optional<WallTime> epoch) {
  return first_failure_in(evidence, epoch) == nullptr && jobs::is_left_behind(*evidence.pod, epoch);
}

}  // namespace whichrank::judge
