#pragma once

#include <map>

#include "lib/base/clock.h"
#include "operator/jobs/attempt_context.h"
#include "operator/jobs/job_stall_detector.h"
#include "operator/jobs/tracked_pod.h"
#include "operator/publish/verdict_publisher.h"

namespace whichrank::op {

struct SidecarAdvice {
  int again_in = 0;   // seconds
  bool hold = false;  // keep the pod from ending: a Job's podFailurePolicy reads its conditions only then
  SamplingDirective directive;
  bool hang_up = false;  // its heartbeats are too rare to be worth a connection
};

// One run of one job: it gathers the pods' evidence, decides when that is complete, and has one verdict.
class Attempt {
 public:
  explicit Attempt(const jobs::Pod& first) : kube_namespace_(first.state.kube_namespace), job_(first.job) {}

  // False for a pod that replaces a failed one, or that came after the verdict.
  bool admits(const jobs::Pod& pod) const;

  void update(jobs::Pod pod);
  void mark_gone(const std::string& uid, const Now& now);
  SidecarAdvice on_report(const std::string& uid, SidecarReport report, const Now& now);

  // Takes up the Diagnosis that an earlier leader wrote, if there is one.
  void adopt(const AttemptContext& context) { publisher_.adopt(context); }
  void reconcile(const AttemptContext& context, const Now& now, Writes& writes);

  // Forgets what was queued, for a replica that stops or starts leading.
  void forget_plans();

  // Frees what is no longer needed, and returns the UIDs of the pods that it dropped.
  std::vector<std::string> sweep(const Now& now);

  std::map<std::string, TrackedPod>& pods() { return pods_; }
  const std::string& kube_namespace() const { return kube_namespace_; }
  const jobs::JobRef& job() const { return job_; }
  const JobStallDetector& stall_detector() const { return stall_detector_; }
  bool is_running() const;

 private:
  int heartbeat_seconds() const;
  bool has_failure(const AttemptContext& context, const Now& now) const;
  bool is_fresh(const TrackedPod& tracked) const;
  bool is_ready(const AttemptContext& context, const Now& now) const;
  void decide(const AttemptContext& context, const Now& now, Writes& writes);
  void watch_for_stall(const AttemptContext& context, const Now& now, Writes& writes);
  void end_if_wanted(const AttemptContext& context, Writes& writes);
  bool has_recovered(const Now& now) const;
  bool shows_failure() const { return publisher_.has_diagnosis() && !publisher_.current()->live; }

  const std::string kube_namespace_;
  jobs::JobRef job_;
  std::map<std::string, TrackedPod> pods_;  // by UID
  std::optional<SteadyTime> failing_since_;
  std::optional<SteadyTime> idle_since_;
  SteadyTime judged_at_{};
  bool has_news_ = false;
  JobStallDetector stall_detector_;
  bool ended_ = false;  // by us, so how its pods end says nothing
  VerdictPublisher publisher_{kube_namespace_, job_, pods_};
};

}  // namespace whichrank::op
