#include "lib/jobs/pod_outcome.h"

#include <fmt/core.h>

#include "lib/jobs/pod_status.h"
#include "lib/model/exit_codes.h"
#include "lib/model/names.h"

namespace whichrank::jobs {
namespace {

// The kubelet's last deletion, with no grace, overwrites the time at which a deletion began. It follows the end of
// the containers by at most this long.
constexpr Seconds kFinalDeletionLag = 60s;

PodState with_outcome(PodState state, PodOutcome outcome, std::string_view message, std::optional<WallTime> time) {
  state.outcome = outcome;
  state.message = cluster_words(message);
  state.ended_at = time;
  return state;
}

// The runtime was too busy to answer, and the kubelet's next try is likely to work.
bool is_runtime_busy(const std::string& message) {
  return message.find("deadline exceeded") != std::string::npos || message.find("is reserved") != std::string::npos;
}

// How one container failed; empty if it has not.
std::optional<PodState> container_failure(const Json& object, const Json& status, const PodState& blank) {
  const std::string name = json_string(status, {"name"});
  const Json& end = last_end(status);
  const std::string reason = json_string(end, {"reason"});
  const std::optional<WallTime> finished_at = parse_time(json_string(end, {"finishedAt"}));
  const auto never_ran = [&](const std::string& words, std::optional<WallTime> time) {
    PodState state = with_outcome(blank, PodOutcome::failed, words, time);
    state.never_ran = true;
    return state;
  };

  if (is_lost_end(end)) {
    const std::optional<WallTime> restarted_at = parse_time(json_string(status, {"state", "running", "startedAt"}));
    const std::optional<WallTime> noticed_at = restarted_at ? restarted_at : last_transition(object);
    return with_outcome(blank, PodOutcome::node_lost,
                        fmt::format("container {} did not exit, but was found gone, as after a reboot", name),
                        finished_at ? finished_at : noticed_at);
  }
  // Only here is the message the runtime's alone. The kubelet appends the termination log, or the end of the log, of a
  // container that has run, and those may hold secrets.
  if (reason == "StartError" || reason == "ContainerCannotRun") {
    return never_ran(json_string(end, {"message"}, reason), finished_at);
  }
  if (const int code = static_cast<int>(json_int(end, {"exitCode"})); code != 0 && is_real_exit(end)) {
    PodState state =
        with_outcome(blank, reason == "OOMKilled" ? PodOutcome::oom_killed : PodOutcome::failed,
                     fmt::format("container {} ended with exit code {} ({})", name, code, reason), finished_at);
    state.exit_code = code;
    return state;
  }
  const std::string waiting = json_string(status, {"state", "waiting", "reason"});
  const std::string words = json_string(status, {"state", "waiting", "message"}, waiting);
  if ((waiting == "CreateContainerError" || waiting == "RunContainerError") && !is_runtime_busy(words)) {
    return never_ran(words, last_transition(object));
  }
  return std::nullopt;
}

// A container's own policy and rules overrule its pod's, so one that has been restarted is taken at its word.
bool is_restarted_in_place(const Json& object, const Json& status) {
  if (json_at(status, {"state", "terminated"}).is_null()) return true;
  const Json& spec = entry_named(json_array(object, {"spec", "containers"}), "name", json_string(status, {"name"}));
  const std::string pod_policy = json_string(object, {"spec", "restartPolicy"}, "Always");
  return json_string(spec, {"restartPolicy"}, pod_policy) != "Never";
}

struct ContainerFailure {
  PodState state;
  bool restarts = false;
};

// A helper's or an init container's failure matters only if it took the pod with it.
std::optional<ContainerFailure> first_container_failure(const Json& object, const PodState& blank) {
  std::optional<ContainerFailure> first;
  const auto consider = [&](const Json& status) {
    std::optional<PodState> failure = container_failure(object, status, blank);
    if (!failure || (first && first->state.ended_at <= failure->ended_at)) return;
    first = {*std::move(failure), is_restarted_in_place(object, status)};
  };
  const std::set<std::string> own = job_containers(object);
  for (const Json& status : json_array(object, {"status", "containerStatuses"})) {
    if (own.empty() || own.contains(json_string(status, {"name"}))) consider(status);
  }
  if (first || json_string(object, {"status", "phase"}) != "Failed") return first;

  // The kubelet also calls those containers missing that never had their turn, so they come last.
  for (const bool wants_missing : {false, true}) {
    for (const char* list : {"containerStatuses", "initContainerStatuses"}) {
      for (const Json& status : json_array(object, {"status", list})) {
        const bool is_missing = json_string(last_end(status), {"reason"}) == kContainerMissing;
        if (is_missing == wants_missing && json_string(status, {"name"}) != names::kSidecarContainer) consider(status);
      }
      if (first) return first;
    }
  }
  return std::nullopt;
}

// The kubelet's reasons for a pod that it stopped or refused as its node shut down, and the node controller's.
bool is_node_going_down(const std::string& pod_reason) {
  return pod_reason == "Terminated" || pod_reason == "Shutdown" || pod_reason == "NodeShutdown" ||
         pod_reason == "NodeLost";
}

// A drain moves a service, or a notebook's bare pod, as a rollout does. It cuts a batch job's work short.
bool is_drain_routine(const Json& object, const JobRef& job) {
  return job.is_rolled || (job.kind == "Pod" && json_string(object, {"spec", "restartPolicy"}) != "Never");
}

// What was done to the pod from outside, if anything.
std::optional<PodState> disruption_of(const Json& object, const Pod& pod, const PodState& blank) {
  const std::string pod_reason = json_string(object, {"status", "reason"});
  const std::string pod_message = json_string(object, {"status", "message"}, pod_reason);
  const Json& condition = condition_of(object, "DisruptionTarget");
  if (json_string(condition, {"status"}) == "True") {
    const std::string reason = json_string(condition, {"reason"});
    PodOutcome outcome = PodOutcome::evicted;
    if (reason.starts_with("Preempt")) outcome = PodOutcome::preempted;
    if (reason == "DeletionByTaintManager" || reason == "DeletionByPodGC") outcome = PodOutcome::node_lost;
    if (reason == "TerminationByKubelet" && is_node_going_down(pod_reason)) outcome = PodOutcome::node_lost;
    if (pod.drained && is_drain_routine(object, pod.job)) outcome = PodOutcome::deleted;
    return with_outcome(blank, outcome, json_string(condition, {"message"}, reason), true_since(condition));
  }
  if (pod_reason == "Evicted") return with_outcome(blank, PodOutcome::evicted, pod_message, last_transition(object));
  if (is_node_going_down(pod_reason)) {
    return with_outcome(blank, PodOutcome::node_lost, pod_message, last_transition(object));
  }
  if (!pod.deleting) return std::nullopt;
  std::optional<WallTime> began = parse_time(json_string(object, {"metadata", "deletionTimestamp"}));
  if (began) *began -= Seconds(json_int(object, {"metadata", "deletionGracePeriodSeconds"}));
  return with_outcome(blank, PodOutcome::deleted, "the pod was deleted", began);
}

// A container that ends once its pod is being stopped was only obeying.
bool failed_before(const Json& object, const PodState& failure, const PodState& disruption) {
  if (!disruption.ended_at || !failure.ended_at) return false;
  // The kubelet may stamp a shutdown only after it has stopped the containers.
  if (is_node_going_down(json_string(object, {"status", "reason"}))) return false;
  const bool is_final_deletion =
      disruption.outcome == PodOutcome::deleted && json_int(object, {"metadata", "deletionGracePeriodSeconds"}) == 0;
  return *failure.ended_at + (is_final_deletion ? kFinalDeletionLag : 0s) < *disruption.ended_at;
}

// As if none of its containers had failed.
PodState state_by_phase(const Json& object, const std::optional<PodState>& disruption, PodState state) {
  const std::string phase = json_string(object, {"status", "phase"});
  if (disruption && (phase != "Succeeded" || disruption->outcome != PodOutcome::deleted)) return *disruption;
  const Json& scheduled = condition_of(object, "PodScheduled");
  if (phase == "Failed") {
    const std::string reason = json_string(object, {"status", "reason"});
    const std::string message = json_string(object, {"status", "message"}, "the pod failed");
    return with_outcome(state, PodOutcome::failed, reason.empty() ? message : reason + ": " + message,
                        last_transition(object));
  }
  if (phase == "Succeeded") {
    state.outcome = PodOutcome::succeeded;
  } else if (json_string(scheduled, {"reason"}) == "Unschedulable") {
    return with_outcome(state, PodOutcome::unschedulable, json_string(scheduled, {"message"}), std::nullopt);
  } else if (phase != "Running") {
    state.outcome = PodOutcome::starting;
  }
  return state;
}

// Whenever the kubelet ends or refuses a pod, it calls the containers that it no longer has missing.
bool is_explained_by_pod(const Json& object, const Pod& pod, const PodState& failure) {
  if (failure.outcome != PodOutcome::node_lost) return false;
  const bool has_cause = pod.deleting || !json_string(object, {"status", "reason"}).empty() ||
                         json_string(condition_of(object, "DisruptionTarget"), {"status"}) == "True";
  const auto was_lost_by_runtime = [](const Json& status) {
    return is_lost_end(last_end(status)) && json_string(last_end(status), {"reason"}) != kContainerMissing;
  };
  const Json& containers = json_array(object, {"status", "containerStatuses"});
  return has_cause && std::none_of(containers.begin(), containers.end(), was_lost_by_runtime);
}

}  // namespace

void read_outcome(const Json& object, Pod& pod) {
  const PodState blank{.pod = pod.peer.pod,
                       .kube_namespace = json_string(object, {"metadata", "namespace"}),
                       .node = pod.peer.node,
                       .address = json_string(object, {"status", "podIP"}),
                       .index = pod.job.index};
  const Json& target = condition_of(object, "DisruptionTarget");
  pod.drained = json_string(target, {"status"}) == "True" && json_string(target, {"reason"}) == "EvictionByEvictionAPI";

  if (pod.preflight_exit == kExitNodeFault || pod.preflight_exit == kExitJobFault) {
    const Json& status =
        entry_named(json_array(object, {"status", "initContainerStatuses"}), "name", names::kPreflightContainer);
    pod.state = with_outcome(blank, PodOutcome::blocked, pod.preflight_message,
                             parse_time(json_string(last_end(status), {"finishedAt"})));
    pod.state.exit_code = pod.preflight_exit;
    return;
  }

  const std::optional<PodState> disruption = disruption_of(object, pod, blank);
  PodState by_phase = state_by_phase(object, disruption, blank);
  std::optional<ContainerFailure> failure = first_container_failure(object, blank);
  if (failure && is_explained_by_pod(object, pod, failure->state)) failure.reset();
  if (failure && (!disruption || failed_before(object, failure->state, *disruption))) {
    pod.state = std::move(failure->state);
    // After a reboot the kubelet admits each pod again, and may refuse it.
    if (pod.state.outcome == PodOutcome::node_lost && !json_string(object, {"status", "reason"}).empty()) {
      pod.state.message = cluster_words(pod.state.message + "; " + by_phase.message);
    }
    if (failure->restarts && by_phase.outcome != PodOutcome::failed) pod.state_since_restart = std::move(by_phase);
    return;
  }
  pod.state = std::move(by_phase);
  // The pod stays Running until its sidecar has ended. A service's container is started again even after exit code 0.
  const bool is_done = pod.work_ended && !pod.job.workload.may_idle;
  if (is_done && !disruption && !is_failure(pod.state.outcome)) pod.state.outcome = PodOutcome::succeeded;
}

}  // namespace whichrank::jobs
