#pragma once

#include "lib/judge/job_judge.h"
#include "operator/jobs/attempt_context.h"
#include "operator/jobs/repeated_messages.h"
#include "operator/jobs/tracked_pod.h"
#include "operator/publish/verdict_publisher.h"

namespace whichrank::op {

struct SidecarAdvice {
  protocol::SidecarReply reply;
  bool hang_up = false;  // its heartbeats are too rare to be worth a connection
};

// The pods of one job that were started together. It gives their evidence to a JobJudge, and publishes what that says.
class Attempt {
 public:
  // `job_key` is the same for all attempts whose pods may share a verdict.
  Attempt(const AttemptContext& context, const jobs::Pod& first, std::string job_key, judge::JobMemory memory);

  // False for a pod that replaces a failed one, or that came after a failure's verdict.
  bool admits(const jobs::Pod& pod) const;
  void add(TrackedPod tracked);
  void update(jobs::Pod pod);
  SidecarAdvice on_report(const std::string& uid, SidecarReport report, const Now& now);

  // Takes up the Diagnosis that an earlier leader wrote, if there is one.
  void adopt();
  // One round is these three. judge() uses only what gather() copied, so reports may come while it runs.
  void gather(const judge::Siblings& siblings, const Now& now);
  void judge();
  void publish(Writes& writes);

  // Moves the pods that still run to the attempt of their failed peers' replacements. Returns their UIDs.
  std::vector<std::string> hand_over(Attempt& later);
  // Frees what is no longer needed, and returns the UIDs of the pods that it dropped. An attempt with a verdict is
  // kept while `job_runs`, to say so if the job recovers.
  std::vector<std::string> sweep(bool job_runs, const Now& now);

  TrackedPods& pods() { return pods_; }
  const TrackedPods& pods() const { return pods_; }
  const std::string& kube_namespace() const { return kube_namespace_; }
  const jobs::JobRef& job() const { return job_; }
  const judge::JobStatus& status() const { return status_; }
  // Empty unless one stands, be it only of a pause.
  std::string diagnosis() const { return publisher_.diagnosis().header().name; }
  WallTime created() const { return created_; }
  bool is_running() const;
  bool is_idle() const { return idle_since_.has_value(); }  // all of its pods have ended

 private:
  Seconds heartbeat() const;
  bool is_repeated_by(const jobs::Pod& pod, const jobs::Pod& earlier) const;
  bool is_over(const Now& now) const;
  bool should_hold(const TrackedPod& tracked) const;
  std::optional<jobs::Refusal> refusal(const judge::Siblings& siblings) const;

  const AttemptContext& context_;
  const std::string kube_namespace_;
  jobs::JobRef job_;
  const WallTime created_;
  TrackedPods pods_;
  RepeatedMessages repeated_messages_;

  std::optional<judge::JobJudge> judge_;  // made from `status_.memory` when it is next needed
  Seconds alarm_seconds_{};               // that the judge was made with
  JobPolicy::Ending ending_ = JobPolicy::Ending::never;
  judge::JobStatus status_;
  judge::JobEvidence evidence_;  // of the round that runs
  Now gathered_at_;
  bool has_ungathered_news_ = false;
  bool has_unjudged_news_ = false;
  std::optional<judge::LinkEvidence> link_;
  std::optional<SteadyTime> idle_since_;

  VerdictPublisher publisher_;
  AttemptRecording recording_{context_.recording_budget};
};

}  // namespace whichrank::op
