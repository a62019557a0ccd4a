#pragma once

#include "operator/jobs/attempt_context.h"
#include "operator/jobs/tracked_pod.h"

namespace whichrank::op {

// Keeps the Diagnosis of one attempt: its own, or the one that it shares with repeats of its fault. It points into the
// attempt. Each round calls follow() and then count().
class DiagnosisKeeper {
 public:
  // `job_key` is the same for all attempts whose pods may share a verdict.
  DiagnosisKeeper(const AttemptContext& context, std::string kube_namespace, std::string job_key,
                  const jobs::JobRef& job, TrackedPods& pods)
      : context_(context),
        kube_namespace_(std::move(kube_namespace)),
        job_key_(std::move(job_key)),
        job_(job),
        pods_(pods) {}
  DiagnosisKeeper(const DiagnosisKeeper&) = delete;
  DiagnosisKeeper& operator=(const DiagnosisKeeper&) = delete;

  // Takes up a Diagnosis of these pods that still stands, if there is one, and returns its verdict for the judge.
  std::optional<judge::Standing> adopt();
  void follow(const judge::JobStatus& status, Pods evidence, const Now& now, Writes& writes);
  // Adds what the pods have held to the incident.
  void count(bool is_ended_by_us, const Now& now);

  // Its name is empty unless there is a Diagnosis, be it only of a pause.
  DiagnosisHeader header() const { return {kube_namespace_, published_ ? name_ : "", job_}; }
  // The attempt's verdict, if it has one that is more than a pause.
  const Published* verdict() const { return published_ && !is_pause() ? &*published_ : nullptr; }
  // All that this leader knows of the verdict is the Diagnosis of an earlier occurrence, which names other pods.
  bool knows_only_first_occurrence() const { return is_inherited_ && !is_first_; }
  SteadyTime named_at() const { return named_at_; }
  // Grows whenever this leader writes or revises a Diagnosis that is there to stay.
  int revisions() const { return revisions_; }

 private:
  bool is_pause() const { return published_ && published_->summary.kind == VerdictKind::pause; }
  std::string name_from(const std::string& seed) const;
  const std::string& oldest_pod() const;
  std::string own_id() const;
  const WatchedDiagnosis* stored(const std::string& name) const;
  const jobs::IncidentRecord* incident() const;
  jobs::Occurrence occurrence() const;
  Share share(const Now& now) const;

  bool take(const WatchedDiagnosis* found);
  void find_own_place();
  void store(jobs::IncidentRecord incident, bool is_news, const Now& now);
  void create(jobs::IncidentRecord::State state, const std::string& fault, bool is_news, const Now& now);
  bool join_repeat(const std::string& fault, WallTime counts_from, const Now& now);
  void publish(const judge::JobStatus& status, const judge::Standing& standing, Pods evidence, const Now& now,
               Writes& writes);
  void withdraw(WallTime recovered, const Now& now, Writes& writes);
  void follow_pause(const judge::JobStatus& status, Pods evidence, const Now& now);
  void give_last_share(const Share& last, const Now& now);

  const AttemptContext& context_;
  const std::string kube_namespace_;
  const std::string job_key_;
  const jobs::JobRef& job_;
  TrackedPods& pods_;

  std::optional<Published> published_;  // without its incident, which the store has
  std::shared_ptr<const Verdict> verdict_;
  std::string name_;
  std::string id_;        // of its occurrence
  WallTime counts_from_;  // later than `began` once it has left a Diagnosis that counted the time before
  SteadyTime named_at_;
  SteadyTime stored_at_;
  bool is_inherited_ = false;
  bool is_first_ = true;  // the Diagnosis holds this attempt's verdict
  int revisions_ = 0;
};

}  // namespace whichrank::op
