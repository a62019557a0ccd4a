#include "sidecar/pod_judge.h"

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/kube/pod_link.h"

namespace whichrank::sidecar {

jobs::Pod describe_own_pod(const Options& options, WallTime now) {
  const kube::ObjectRef own = kube::own_pod().value_or(kube::ObjectRef{});
  jobs::Pod pod = judge::local_pod(
      {.name = own.name, .node = environment("WHICHRANK_NODE_NAME"), .started_at = now, .may_idle = options.may_idle});
  pod.state.kube_namespace = own.kube_namespace;
  return pod;
}

PodJudge::PodJudge(const diagnosis::Catalogue& catalogue, const judge::JudgePolicy& policy, judge::JobMemory memory,
                   jobs::Pod pod, const Now& now)
    : judge_(catalogue, policy, std::move(memory), now) {
  evidence_.pods.emplace_back().see(std::move(pod));
}

void PodJudge::set_alarm_seconds(Seconds floor) {
  judge::PodEvidence& own = evidence_.pods.front();
  if (own.pod->alarm_seconds == floor) return;
  jobs::Pod pod = *own.pod;
  pod.alarm_seconds = floor;
  own.see(std::move(pod));
}

const judge::JobStatus& PodJudge::update(const PodReading& reading, const std::shared_ptr<const Activity>& activity,
                                         const Now& now) {
  judge::PodEvidence& own = evidence_.pods.front();
  own.report = reading.report;
  own.report->progress = reading.job_progress;
  own.heard_at = now.steady;
  own.preflight = reading.preflight;
  if (!activity) {
    own.activity.reset();
  } else if (activity != activity_) {
    Activity received = *activity;
    received.sent_at = now.wall;
    own.see_activity(std::move(received), now.steady);
  }
  activity_ = activity;
  evidence_.is_final = reading.report.is_last;
  return judge_.update(evidence_, now);
}

}  // namespace whichrank::sidecar
