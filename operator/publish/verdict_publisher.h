#pragma once

#include "operator/jobs/attempt_context.h"
#include "operator/jobs/tracked_pod.h"
#include "operator/publish/rank_map_publisher.h"

namespace whichrank::op {

// Makes the cluster show what the judge says of one attempt. It points into the attempt.
class VerdictPublisher {
 public:
  // `job_key` is the same for all attempts whose pods may share a verdict.
  VerdictPublisher(const AttemptContext& context, std::string kube_namespace, std::string job_key,
                   const jobs::JobRef& job, TrackedPods& pods)
      : context_(context),
        kube_namespace_(std::move(kube_namespace)),
        job_key_(std::move(job_key)),
        job_(job),
        pods_(pods) {}
  VerdictPublisher(const VerdictPublisher&) = delete;
  VerdictPublisher& operator=(const VerdictPublisher&) = delete;

  // Takes up a Diagnosis of these pods that still stands, if there is one, and returns its verdict for the judge.
  std::optional<judge::Standing> adopt();
  // `evidence` is what the judge was given: the attempt's pods, in their order.
  void reconcile(const judge::JobStatus& status, Pods evidence, const Now& now, Writes& writes);

  // Its name is empty unless a Diagnosis stands.
  DiagnosisHeader header() const { return {kube_namespace_, published_ ? name_ : "", job_}; }
  // Grows whenever this leader writes or revises a Diagnosis.
  int revisions() const { return revisions_; }

 private:
  std::string first_name() const;
  std::string name_from(const std::string& seed) const;
  const WatchedDiagnosis* stored(const std::string& name) const;
  void follow_verdict(const judge::JobStatus& status, Pods evidence, const Now& now, Writes& writes);
  void publish(const judge::JobStatus& status, const judge::Standing& standing, Pods evidence, const Now& now,
               Writes& writes);
  void withdraw(WallTime recovered, Writes& writes);
  void count_loss(Pods evidence, const Now& now);
  Publication publication(const Now& now) const;

  const AttemptContext& context_;
  const std::string kube_namespace_;
  const std::string job_key_;
  const jobs::JobRef& job_;
  TrackedPods& pods_;

  std::shared_ptr<const Verdict> verdict_;       // the judge's, as it last was
  std::optional<jobs::VerdictSummary> summary_;  // what the pods should show of it
  bool has_spoken_ = false;

  // Of the Diagnosis that stands. A pause has none.
  std::optional<Published> published_;
  std::string name_;
  SteadyTime named_at_;
  bool is_inherited_ = false;
  bool has_counted_ending_ = false;
  std::optional<SteadyTime> loss_counted_at_;
  int revisions_ = 0;

  RankMapPublisher rank_map_;
};

}  // namespace whichrank::op
