#include "lib/jobs/pod.h"

#include <fmt/core.h>

#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/jobs/blocked.h"
#include "lib/jobs/peers.h"
#include "lib/jobs/resources.h"
#include "lib/jobs/verdict_summary.h"
#include "lib/model/exit_codes.h"
#include "lib/model/names.h"

#include <array>

namespace whichrank::jobs {
namespace {

// The kubelet's last deletion, with no grace, overwrites the time at which a deletion began. It follows the end of
// the containers by at most this long.
constexpr Seconds kFinalDeletionLag = 60s;
constexpr std::size_t kMaxMessageBytes = 600;
constexpr std::array<std::string_view, 4> kImageFailures = {"ErrImagePull", "ImagePullBackOff", "InvalidImageName",
                                                            "ErrImageNeverPull"};

const Json& entry_named(const Json& list, std::string_view key, std::string_view value) {
  static const Json none;
  for (const Json& entry : list) {
    if (json_string(entry, {key}) == value) return entry;
  }
  return none;
}

const Json& condition_of(const Json& object, std::string_view type) {
  return entry_named(json_array(object, {"status", "conditions"}), "type", type);
}

std::optional<WallTime> true_since(const Json& condition) {
  if (json_string(condition, {"status"}) != "True") return std::nullopt;
  return parse_time(json_string(condition, {"lastTransitionTime"}));
}

// How a container last ended, even if it has been restarted since.
const Json& last_end(const Json& status) {
  const Json& now = json_at(status, {"state", "terminated"});
  return now.is_null() ? json_at(status, {"lastState", "terminated"}) : now;
}

void set_outcome(PodState& state, PodOutcome outcome, const std::string& message, const std::string& time) {
  state.outcome = outcome;
  state.message = shorten(printable(message), kMaxMessageBytes);
  state.ended_at = parse_time(time);
}

// A helper's or an init container's failure matters only if it took the pod with it.
bool judge_containers(const Json& object, PodState& state) {
  const Json* first = nullptr;
  std::string name;
  const auto consider = [&](const Json& status, const Json& end) {
    if (json_int(end, {"exitCode"}) == 0) return;
    if (first != nullptr && json_string(*first, {"finishedAt"}) <= json_string(end, {"finishedAt"})) return;
    first = &end;
    name = json_string(status, {"name"});
  };
  const std::set<std::string> own = job_containers(object);
  for (const Json& status : json_array(object, {"status", "containerStatuses"})) {
    if (own.empty() || own.contains(json_string(status, {"name"}))) consider(status, last_end(status));
  }
  for (const char* list : {"containerStatuses", "initContainerStatuses"}) {
    if (first != nullptr || json_string(object, {"status", "phase"}) != "Failed") break;
    for (const Json& status : json_array(object, {"status", list})) {
      if (json_string(status, {"name"}) != names::kSidecarContainer) consider(status, last_end(status));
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

// For an end that has no time of its own.
std::string last_transition(const Json& object) {
  return std::max(json_string(condition_of(object, "Ready"), {"lastTransitionTime"}),
                  json_string(object, {"status", "startTime"}));
}

// What was done to the pod from outside, if anything.
std::optional<PodState> disruption_of(const Json& object, const Pod& pod, PodState state) {
  const Json& condition = condition_of(object, "DisruptionTarget");
  const std::string reason = json_string(condition, {"reason"});
  if (json_string(condition, {"status"}) == "True") {
    PodOutcome outcome = PodOutcome::evicted;
    if (reason.starts_with("Preempt")) outcome = PodOutcome::preempted;
    if (reason == "DeletionByTaintManager" || reason == "DeletionByPodGC") outcome = PodOutcome::node_lost;
    // A drain moves a service as a rollout does, and loses no work.
    if (reason == "EvictionByEvictionAPI" && pod.job.workload.may_idle) outcome = PodOutcome::deleted;
    set_outcome(state, outcome, json_string(condition, {"message"}, reason),
                json_string(condition, {"lastTransitionTime"}));
  } else if (json_string(object, {"status", "reason"}) == "Evicted") {
    set_outcome(state, PodOutcome::evicted, json_string(object, {"status", "message"}), last_transition(object));
  } else if (const std::string due = json_string(object, {"metadata", "deletionTimestamp"}); !due.empty()) {
    set_outcome(state, PodOutcome::deleted, "the pod was deleted", due);
    if (state.ended_at) *state.ended_at -= Seconds(json_int(object, {"metadata", "deletionGracePeriodSeconds"}));
  } else {
    return std::nullopt;
  }
  return state;
}

// A container that ends once its pod is being stopped was only obeying.
bool failed_before(const Json& object, const PodState& failure, const PodState& disruption) {
  if (!disruption.ended_at || !failure.ended_at) return false;
  const bool is_final_deletion =
      disruption.outcome == PodOutcome::deleted && json_int(object, {"metadata", "deletionGracePeriodSeconds"}) == 0;
  return *failure.ended_at + (is_final_deletion ? kFinalDeletionLag : 0s) < *disruption.ended_at;
}

std::optional<Pending> pending_of(const Json& object) {
  const auto text = [](const std::string& message) { return shorten(printable(message), kMaxMessageBytes); };
  const Json& scheduled = condition_of(object, "PodScheduled");
  if (json_string(scheduled, {"status"}) == "False") {
    return Pending{Pending::Cause::scheduler,
                   text(json_string(scheduled, {"message"}, json_string(scheduled, {"reason"})))};
  }
  for (const char* list : {"initContainerStatuses", "containerStatuses"}) {
    for (const Json& status : json_array(object, {"status", list})) {
      const std::string reason = json_string(status, {"state", "waiting", "reason"});
      if (std::ranges::count(kImageFailures, reason) == 0) continue;
      return Pending{Pending::Cause::image, text(json_string(status, {"state", "waiting", "message"}, reason))};
    }
  }
  return std::nullopt;
}

std::optional<WallTime> up_since(const Json& object) {
  std::optional<WallTime> latest;
  for (const std::string& name : job_containers(object)) {
    const Json& status = entry_named(json_array(object, {"status", "containerStatuses"}), "name", name);
    const auto started = parse_time(json_string(status, {"state", "running", "startedAt"}));
    if (!started) return std::nullopt;
    latest = std::max(latest, started);
  }
  return latest;
}

// As if none of its containers had failed.
PodState state_by_phase(const Json& object, const Pod& pod, PodState state) {
  const std::string phase = json_string(object, {"status", "phase"});
  if (const auto disrupted = disruption_of(object, pod, state)) {
    if (phase != "Succeeded" || disrupted->outcome != PodOutcome::deleted) return *disrupted;
  }
  const Json& scheduled = condition_of(object, "PodScheduled");
  if (phase == "Failed") {
    set_outcome(state, PodOutcome::failed, json_string(object, {"status", "message"}, "the pod failed"),
                last_transition(object));
  } else if (phase == "Succeeded") {
    state.outcome = PodOutcome::succeeded;
  } else if (json_string(scheduled, {"reason"}) == "Unschedulable") {
    set_outcome(state, PodOutcome::unschedulable, json_string(scheduled, {"message"}), "");
  } else if (phase != "Running") {
    state.outcome = PodOutcome::starting;
  }
  return state;
}

void read_state(const Json& object, Pod& pod) {
  PodState& state = pod.state;
  state = {.pod = pod.peer.pod,
           .kube_namespace = json_string(object, {"metadata", "namespace"}),
           .node = pod.peer.node,
           .address = json_string(object, {"status", "podIP"}),
           .index = pod.job.index};
  if (pod.preflight_exit == kExitNodeFault || pod.preflight_exit == kExitJobFault) {
    state.exit_code = pod.preflight_exit;
    const Json& status =
        entry_named(json_array(object, {"status", "initContainerStatuses"}), "name", names::kPreflightContainer);
    set_outcome(state, PodOutcome::blocked, pod.preflight_message, json_string(last_end(status), {"finishedAt"}));
    return;
  }

  PodState by_phase = state_by_phase(object, pod, state);
  const std::optional<PodState> disruption = disruption_of(object, pod, state);
  const bool restarts = json_string(object, {"spec", "restartPolicy"}, "Always") != "Never";
  if (judge_containers(object, state) && (!disruption || failed_before(object, state, *disruption))) {
    if (restarts && by_phase.outcome != PodOutcome::failed) pod.state_since_restart = std::move(by_phase);
    return;
  }
  state = std::move(by_phase);
  // The pod stays Running until its sidecar has ended. A service's container is started again even after exit code 0.
  const bool is_done = pod.work_ended && !pod.job.workload.may_idle;
  if (is_done && !disruption && !is_failure(state.outcome)) state.outcome = PodOutcome::succeeded;
}

}  // namespace

std::set<std::string> job_containers(const Json& object) {
  const Json& containers = json_array(object, {"spec", "containers"});
  std::set<std::string> names;
  for (const Json& container : containers) {
    if (gpus_of(container) > 0) names.insert(json_string(container, {"name"}));
  }
  if (names.empty() && !containers.empty()) names.insert(json_string(containers.front(), {"name"}));
  return names;
}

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
          .unreported_label = !json_at(object, {"metadata", "labels", names::kUnreportedLabel}).is_null(),
          .unwatched_hash = stable_hash(json_string(object, {"metadata", "annotations", names::kUnwatchedLabel}))};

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
  for (const Json& container : json_array(object, {"spec", "containers"})) pod.gpus += gpus_of(container);
  pod.past_deadline = json_string(object, {"status", "reason"}) == "DeadlineExceeded" ||
                      json_int(object, {"spec", "activeDeadlineSeconds"}) == kEndNowDeadline;
  pod.pending = pending_of(object);
  pod.scheduled_at = true_since(condition_of(object, "PodScheduled"));
  pod.up_since = up_since(object);
  pod.ready_since = true_since(condition_of(object, "Ready"));
  read_state(object, pod);
  return pod;
}

bool is_failure(PodOutcome outcome) {
  return outcome == PodOutcome::failed || outcome == PodOutcome::oom_killed || outcome == PodOutcome::evicted ||
         outcome == PodOutcome::preempted || outcome == PodOutcome::node_lost || outcome == PodOutcome::blocked;
}

}  // namespace whichrank::jobs
