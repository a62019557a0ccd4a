#include "lib/jobs/pod.h"

#include <algorithm>

#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/jobs/device_claims.h"
#include "lib/jobs/peers.h"
#include "lib/jobs/pod_outcome.h"
#include "lib/jobs/pod_start.h"
#include "lib/jobs/pod_status.h"
#include "lib/jobs/resources.h"
#include "lib/jobs/verdict_summary.h"
#include "lib/jobs/watching.h"
#include "lib/model/names.h"

namespace whichrank::jobs {
namespace {

constexpr std::int64_t kMostRestarts = 1'000'000;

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

// When the first of its containers started, as far as the kubelet still says.
std::optional<WallTime> first_start(const Json& object) {
  std::optional<WallTime> first;
  for (const Json& status : json_array(object, {"status", "containerStatuses"})) {
    for (const Json* run : {&json_at(status, {"state", "running"}), &last_end(status)}) {
      const auto started = parse_time(json_string(*run, {"startedAt"}));
      if (started && (!first || started < first)) first = started;
    }
  }
  return first;
}

void read_gpus(const Json& object, Pod& pod) {
  for (const Json& container : json_array(object, {"spec", "containers"})) {
    const auto claims = static_cast<double>(json_array(container, {"resources", "claims"}).size());
    pod.gpus_by_limits += gpus_of(container) - claims;
  }
  pod.claims = claims_of(object);
  pod.gpus = pod.gpus_by_limits + static_cast<double>(pod.claims.size());
}

// JobSet's agent also counts restarts in place, in an annotation that outlasts the kubelet's records.
int restarts_of(const Json& object) {
  const char* attempt = "jobset.sigs.k8s.io/in-place-restart-attempt";
  std::int64_t most = parse_int(json_string(object, {"metadata", "annotations", attempt})).value_or(0);
  for (const std::string& name : job_containers(object)) {
    const Json& status = entry_named(json_array(object, {"status", "containerStatuses"}), "name", name);
    most = std::max(most, json_int(status, {"restartCount"}));
  }
  return static_cast<int>(std::clamp<std::int64_t>(most, 0, kMostRestarts));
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
  pod.reason_label = json_string(object, {"metadata", "labels", names::kReasonLabel});
  if (annotations.contains(names::kStragglerAnnotation)) pod.straggler_hash = hash_of(names::kStragglerAnnotation);
  if (annotations.contains(names::kRanksAnnotation)) pod.ranks_hash = hash_of(names::kRanksAnnotation);
  pod.on_stall = json_string(annotations, {names::kOnStallAnnotation}).substr(0, 8);
  pod.on_idle = json_string(annotations, {names::kOnIdleAnnotation}).substr(0, 8);
  if (const auto seconds = parse_int(json_string(annotations, {names::kAlarmAnnotation})); seconds >= 0) {
    pod.alarm_seconds = Seconds(*seconds);
  }

  const Json& containers = json_array(object, {"status", "containerStatuses"});
  pod.work_ended = !containers.empty() && std::all_of(containers.begin(), containers.end(), [](const Json& status) {
    return !json_at(status, {"state", "terminated"}).is_null();
  });

  const Json& ours = json_array(object, {"status", "initContainerStatuses"});
  if (const Json& end = last_end(entry_named(ours, "name", names::kPreflightContainer)); is_real_exit(end)) {
    pod.preflight_exit = json_int(end, {"exitCode"});
    pod.preflight_message = shorten(json_string(end, {"message"}), 1024);
  }
  const Json& sidecar = entry_named(ours, "name", names::kSidecarContainer);
  pod.sidecar_running_since = parse_time(json_string(sidecar, {"state", "running", "startedAt"}));
  pod.sidecar_message = json_string(sidecar, {"state", "terminated", "message"});
  const Json& labels = json_object(object, {"metadata", "labels"});
  pod.is_injected = labels.contains(names::kInjectedLabel);
  pod.agent_label = labels.contains(names::kWatchedByLabel);
  pod.is_watched_by_agent = sidecar.is_null() && !has_sidecar(object);
  if (pod.is_watched_by_agent && !pod.peer.finished) pod.sidecar_running_since = first_start(object);

  for (const Json& condition : json_array(object, {"status", "conditions"})) {
    const std::string type = json_string(condition, {"type"});
    const bool is_ours = type == names::kNodeFault || type == names::kFabricFault || type == names::kCodeFault;
    if (is_ours && json_string(condition, {"status"}) == "True") pod.fault_condition = type;
  }
  read_gpus(object, pod);
  pod.past_deadline = json_string(object, {"status", "reason"}) == "DeadlineExceeded" ||
                      json_int(object, {"spec", "activeDeadlineSeconds"}) == kEndNowDeadline;
  pod.scheduled_at = true_since(condition_of(object, "PodScheduled"));
  pod.up_since = up_since(object);
  pod.ready_since = true_since(condition_of(object, "Ready"));
  pod.restarts = restarts_of(object);
  pod.pending = pending_of(object, pod);
  read_outcome(object, pod);
  return pod;
}

bool is_failure(PodOutcome outcome) {
  return outcome == PodOutcome::failed || outcome == PodOutcome::oom_killed || outcome == PodOutcome::evicted ||
         outcome == PodOutcome::preempted || outcome == PodOutcome::node_lost || outcome == PodOutcome::blocked;
}

}  // namespace whichrank::jobs
