#include "lib/jobs/pod.h"

#include <fmt/core.h>

#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/jobs/blocked.h"
#include "lib/jobs/peers.h"
#include "lib/jobs/verdict_summary.h"
#include "lib/model/exit_codes.h"
#include "lib/model/names.h"

namespace whichrank::jobs {
namespace {

const Json& entry_named(const Json& list, std::string_view key, std::string_view value) {
  static const Json none;
  for (const Json& entry : list) {
    if (json_string(entry, {key}) == value) return entry;
  }
  return none;
}

// How a container last ended, even if it has been restarted since.
const Json& last_end(const Json& status) {
  const Json& now = json_at(status, {"state", "terminated"});
  return now.is_null() ? json_at(status, {"lastState", "terminated"}) : now;
}

void set_outcome(PodState& state, PodOutcome outcome, const std::string& message, const std::string& time) {
  state.outcome = outcome;
  state.message = shorten(printable(message), 600);
  state.ended_at = parse_time(time);
}

bool judge_containers(const Json& object, PodState& state) {
  const Json* first = nullptr;
  std::string name;
  for (const char* list : {"containerStatuses", "initContainerStatuses"}) {
    for (const Json& status : json_array(object, {"status", list})) {
      // An init container that failed matters only if it took the pod with it.
      const bool is_init = list[0] == 'i';
      if (is_init && (first != nullptr || json_string(object, {"status", "phase"}) != "Failed")) continue;
      const Json& end = last_end(status);
      if (json_int(end, {"exitCode"}) == 0 || json_string(status, {"name"}) == names::kSidecarContainer) continue;
      if (first != nullptr && json_string(*first, {"finishedAt"}) <= json_string(end, {"finishedAt"})) continue;
      first = &end;
      name = json_string(status, {"name"});
    }
  }
  if (first == nullptr) return false;
  const std::string reason = json_string(*first, {"reason"});
  state.exit_code = json_int(*first, {"exitCode"});
  set_outcome(state, reason == "OOMKilled" ? PodOutcome::oom_killed : PodOutcome::failed,
              fmt::format("container {} ended with exit code {} ({})", name, *state.exit_code, reason),
              json_string(*first, {"finishedAt"}));
  return true;
}

// What was done to the pod from outside, if anything.
std::optional<PodState> disruption_of(const Json& object, PodState state) {
  const Json& condition = entry_named(json_array(object, {"status", "conditions"}), "type", "DisruptionTarget");
  const std::string reason = json_string(condition, {"reason"});
  if (json_string(condition, {"status"}) == "True") {
    const bool lost = reason == "DeletionByTaintManager" || reason == "DeletionByPodGC";
    const PodOutcome outcome = reason.starts_with("Preempt") ? PodOutcome::preempted
                               : lost                        ? PodOutcome::node_lost
                                                             : PodOutcome::evicted;
    set_outcome(state, outcome, json_string(condition, {"message"}, reason),
                json_string(condition, {"lastTransitionTime"}));
  } else if (json_string(object, {"status", "reason"}) == "Evicted") {
    set_outcome(state, PodOutcome::evicted, json_string(object, {"status", "message"}), "");
  } else if (const std::string due = json_string(object, {"metadata", "deletionTimestamp"}); !due.empty()) {
    set_outcome(state, PodOutcome::deleted, "the pod was deleted", due);
    if (state.ended_at) *state.ended_at -= Seconds(json_int(object, {"metadata", "deletionGracePeriodSeconds"}));
  } else {
    return std::nullopt;
  }
  return state;
}

PodState state_of(const Json& object, const Pod& pod) {
  PodState state{.pod = pod.peer.pod,
                 .kube_namespace = json_string(object, {"metadata", "namespace"}),
                 .node = pod.peer.node,
                 .address = json_string(object, {"status", "podIP"}),
                 .index = pod.job.index};
  if (pod.preflight_exit == kExitNodeFault || pod.preflight_exit == kExitJobFault) {
    state.exit_code = pod.preflight_exit;
    const Json& status =
        entry_named(json_array(object, {"status", "initContainerStatuses"}), "name", names::kPreflightContainer);
    set_outcome(state, PodOutcome::blocked, pod.preflight_message, json_string(last_end(status), {"finishedAt"}));
    return state;
  }
  const bool failed = judge_containers(object, state);
  const std::string phase = json_string(object, {"status", "phase"});
  // A container that ends once the pod is being stopped was only obeying.
  if (const auto disrupted = disruption_of(object, state)) {
    const bool failed_first = failed && disrupted->ended_at && state.ended_at < disrupted->ended_at;
    if (!failed_first && !(phase == "Succeeded" && disrupted->outcome == PodOutcome::deleted)) return *disrupted;
  }
  if (failed) return state;

  const Json& scheduled = entry_named(json_array(object, {"status", "conditions"}), "type", "PodScheduled");
  if (phase == "Failed") {
    set_outcome(state, PodOutcome::failed, json_string(object, {"status", "message"}, "the pod failed"), "");
  } else if (phase == "Succeeded" || pod.work_ended) {
    state.outcome = PodOutcome::succeeded;
  } else if (json_string(scheduled, {"reason"}) == "Unschedulable") {
    set_outcome(state, PodOutcome::unschedulable, json_string(scheduled, {"message"}), "");
  } else if (phase != "Running") {
    state.outcome = PodOutcome::starting;
  }
  return state;
}

}  // namespace

Pod pod_of(const Json& object) {
  const auto hash_of = [&](const char* key) {
    return stable_hash(json_string(object, {"metadata", "annotations", key}));
  };
  Pod pod{.uid = json_string(object, {"metadata", "uid"}),
          .created = parse_time(json_string(object, {"metadata", "creationTimestamp"})).value_or(WallTime()),
          .job = job_ref_of(object),
          .peer = peer_of(object),
          .deleting = !json_at(object, {"metadata", "deletionTimestamp"}).is_null(),
          .verdict_label = json_string(object, {"metadata", "labels", names::kVerdictLabel}),
          .diagnosis_hash = hash_of(names::kDiagnosisAnnotation),
          .preflight_hash = hash_of(names::kPreflightAnnotation),
          .preflight_reported = hash_of(names::kPreflightAnnotation) != stable_hash(kNoReportYet),
          .unreported_label = !json_at(object, {"metadata", "labels", names::kUnreportedLabel}).is_null()};

  const Json& annotations = json_at(object, {"metadata", "annotations"});
  pod.on_stall = json_string(annotations, {names::kOnStallAnnotation}).substr(0, 8);
  if (const auto seconds = parse_int(json_string(annotations, {names::kAlarmAnnotation})); seconds >= 0) {
    pod.alarm_seconds = Seconds(*seconds);
  }

  const Json& containers = json_array(object, {"status", "containerStatuses"});
  pod.work_ended = !containers.empty() && std::all_of(containers.begin(), containers.end(), [](const Json& status) {
    return !json_at(status, {"state", "terminated"}).is_null();
  });

  const Json& ours = json_array(object, {"status", "initContainerStatuses"});
  if (const Json& end = last_end(entry_named(ours, "name", names::kPreflightContainer)); !end.is_null()) {
    pod.preflight_exit = json_int(end, {"exitCode"});
    pod.preflight_message = shorten(json_string(end, {"message"}), 1024);
  }
  const Json& sidecar = entry_named(ours, "name", names::kSidecarContainer);
  pod.sidecar_running_since = parse_time(json_string(sidecar, {"state", "running", "startedAt"}));
  pod.sidecar_message = json_string(sidecar, {"state", "terminated", "message"});

  for (const Json& condition : json_array(object, {"status", "conditions"})) {
    const std::string type = json_string(condition, {"type"});
    const bool is_ours = type == names::kNodeFault || type == names::kFabricFault || type == names::kCodeFault;
    if (is_ours && json_string(condition, {"status"}) == "True") pod.fault_condition = type;
  }
  pod.state = state_of(object, pod);
  return pod;
}

bool is_failure(PodOutcome outcome) {
  return outcome == PodOutcome::failed || outcome == PodOutcome::oom_killed || outcome == PodOutcome::evicted ||
         outcome == PodOutcome::preempted || outcome == PodOutcome::node_lost || outcome == PodOutcome::blocked;
}

}  // namespace whichrank::jobs
