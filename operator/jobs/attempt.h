#pragma once

#include "lib/judge/assessment.h"
#include "operator/jobs/attempt_context.h"
#include "operator/jobs/job_stall_detector.h"
#include "operator/jobs/link_verdict.h"
#include "operator/jobs/tracked_pod.h"
#include "operator/publish/pod_writes.h"
#include "operator/publish/verdict_publisher.h"

namespace whichrank::op {

struct SidecarAdvice {
  protocol::SidecarReply reply;
  bool hang_up = false;  // its heartbeats are too rare to be worth a connection
};

// What an attempt needs to know of its job's other attempts, since a replacement pod works with the survivors.
struct Siblings {
  std::optional<SteadyTime> last_move;  // of any of them
  bool is_replaced = false;             // a later attempt has a pod that runs
  std::vector<const jobs::Pod*> pods;   // of the earlier attempts
};

// The pods of one job that were started together. It feeds their state to an Incident, and publishes its verdict.
class Attempt {
 public:
  // `job_key` is the same for all attempts whose pods may share a verdict.
  Attempt(const AttemptContext& context, const jobs::Pod& first, std::string job_key, std::optional<WallTime> epoch);

  // False for a pod that replaces a failed one, or that came after a failure's verdict.
  bool admits(const jobs::Pod& pod) const;
  void add(TrackedPod tracked);
  void update(jobs::Pod pod, const Now& now);
  void mark_gone(const std::string& uid, const Now& now);
  SidecarAdvice on_report(const std::string& uid, SidecarReport report, const Now& now);

  // Takes up the Diagnosis that an earlier leader wrote, if there is one.
  void adopt(const Now& now);
  void reconcile(const Siblings& siblings, const Now& now, Writes& writes);

  // Moves the pods that still run to the attempt of their failed peers' replacements. Returns their UIDs.
  std::vector<std::string> hand_over(Attempt& later);
  // Frees what is no longer needed, and returns the UIDs of the pods that it dropped. An attempt with a verdict is
  // kept while `job_runs`, to say so if the job recovers.
  std::vector<std::string> sweep(bool job_runs, const Now& now);

  TrackedPods& pods() { return pods_; }
  const TrackedPods& pods() const { return pods_; }
  const std::string& kube_namespace() const { return kube_namespace_; }
  const jobs::JobRef& job() const { return job_; }
  const JobStallDetector& stall_detector() const { return stall_detector_; }
  judge::Phase phase() const { return incident_.phase(); }
  std::optional<WallTime> epoch() const { return epoch_; }
  // Empty unless one stands.
  std::string diagnosis() const { return publisher_.has_diagnosis() ? publisher_.name() : ""; }
  WallTime created() const { return created_; }
  bool is_running() const;

 private:
  Seconds heartbeat() const;
  std::int64_t epoch_id() const;
  bool should_hold(const TrackedPod& tracked) const;
  judge::Assessment assess(const Siblings& siblings, const Now& now);
  bool is_fresh(const TrackedPod& tracked) const;
  bool has_all_evidence(const judge::Assessment& assessment, const Now& now) const;
  void judge_failure(const judge::Assessment& assessment, const Now& now, Writes& writes);
  void watch_for_stall(const Now& now, Writes& writes);
  void watch_for_pending_peer(const Siblings& siblings, const Now& now, Writes& writes);
  void end_if_wanted(Writes& writes);
  void begin_epoch(WallTime began);
  bool shows(std::string_view reason) const;
  bool shows_failure() const { return publisher_.has_diagnosis() && !publisher_.current()->live; }

  const AttemptContext& context_;
  const std::string kube_namespace_;
  jobs::JobRef job_;
  const WallTime created_;
  TrackedPods pods_;
  std::optional<WallTime> epoch_;

  judge::Incident incident_;
  std::optional<SteadyTime> last_death_;  // when it was heard of
  WallTime last_death_stamp_;             // by the pod's or the log's own time
  SteadyTime last_deletion_;
  SteadyTime judged_at_;
  bool has_news_ = false;
  bool ended_by_us_ = false;
  std::optional<SteadyTime> idle_since_;

  JobStallDetector stall_detector_;
  SuspectedLink suspected_link_;
  ShownRanks shown_ranks_;
  VerdictPublisher publisher_;
};

}  // namespace whichrank::op
