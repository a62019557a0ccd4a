#pragma once

#include "operator/jobs/attempt_context.h"
#include "operator/jobs/tracked_pod.h"
#include "operator/publish/diagnosis_keeper.h"
#include "operator/publish/rank_map_publisher.h"

namespace whichrank::op {

// Makes the cluster show what the judge says of one attempt. It points into the attempt.
class VerdictPublisher {
 public:
  // `job_key` is the same for all attempts whose pods may share a verdict.
  VerdictPublisher(const AttemptContext& context, std::string kube_namespace, std::string job_key,
                   const jobs::JobRef& job, TrackedPods& pods)
      : context_(context), pods_(pods), keeper_(context, std::move(kube_namespace), std::move(job_key), job, pods) {}
  VerdictPublisher(const VerdictPublisher&) = delete;
  VerdictPublisher& operator=(const VerdictPublisher&) = delete;

  // Takes up a Diagnosis of these pods that still stands, if there is one, and returns its verdict for the judge.
  std::optional<judge::Standing> adopt() { return keeper_.adopt(); }
  // `evidence` is what the judge was given: the attempt's pods, in their order.
  void reconcile(const judge::JobStatus& status, Pods evidence, JobPolicy::Ending ending, const Now& now,
                 Writes& writes);

  const DiagnosisKeeper& diagnosis() const { return keeper_; }

 private:
  void follow_verdict(const judge::JobStatus& status, Pods evidence, const Now& now, Writes& writes);
  void note_our_ending(const judge::JobStatus& status, Pods evidence, Writes& writes);
  Publication publication(JobPolicy::Ending ending, const Now& now) const;

  const AttemptContext& context_;
  TrackedPods& pods_;
  DiagnosisKeeper keeper_;

  std::shared_ptr<const Verdict> verdict_;       // the judge's, as it last was
  std::optional<jobs::VerdictSummary> summary_;  // what the pods should show of it
  bool has_spoken_ = false;
  bool has_ended_job_ = false;

  RankMapPublisher rank_map_;
};

}  // namespace whichrank::op
