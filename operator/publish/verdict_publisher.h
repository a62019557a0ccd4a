#pragma once

#include "lib/judge/status.h"
#include "operator/jobs/attempt_context.h"
#include "operator/jobs/tracked_pod.h"

namespace whichrank::op {

// Up to this size every pod is told everything. Past it, writes are rationed.
inline constexpr std::size_t kSmallJob = 32;

// What the cluster has been told of one attempt, and the writes that keep it up to date. It points into the attempt.
class VerdictPublisher {
 public:
  struct Subject {
    std::string kube_namespace;
    std::string job_key;
  };

  VerdictPublisher(const AttemptContext& context, Subject subject, const jobs::JobRef& job, TrackedPods& pods)
      : context_(context), subject_(std::move(subject)), job_(job), pods_(pods) {}
  VerdictPublisher(const VerdictPublisher&) = delete;
  VerdictPublisher& operator=(const VerdictPublisher&) = delete;

  // Takes up a Diagnosis of these pods that still stands, if there is one.
  void adopt();
  // Revises the Diagnosis that stands, or else writes a new one. A pause gets none.
  void publish(const judge::Standing& standing, std::optional<WallTime> epoch, const Now& now, Writes& writes);
  // The pods lose their marks. The Diagnosis stays, and says when the job recovered.
  void withdraw(WallTime recovered, Writes& writes);
  void withdraw_pause();

  // The pods' marks and the Events. If the job `moves`, a pause that an earlier leader announced is cleared too.
  void reconcile(bool moves, const Now& now, Writes& writes);

  // Null if nothing was said, or it was withdrawn.
  const Published* current() const { return published_ && !published_->withdrawn ? &*published_ : nullptr; }
  // A Diagnosis stands. A stall that may yet be a pause has none.
  bool has_diagnosis() const { return current() != nullptr && !published_->summary.tentative; }
  const std::string& name() const { return name_; }
  bool is_shown_by(const TrackedPod& tracked) const;
  void free_verdict() { own_verdict_.reset(); }

 private:
  std::string first_name() const;
  std::string name_from(const std::string& seed) const;
  const Published* stored(const std::string& name) const;
  bool has_stale_marks(const TrackedPod& tracked, bool moves) const;
  bool has_container_died() const;
  double gpus_of(bool running_pods_only) const;
  void count_loss(const Now& now);
  void write_diagnosis(bool is_news, Writes& writes) const;

  const AttemptContext& context_;
  const Subject subject_;
  const jobs::JobRef& job_;
  TrackedPods& pods_;

  std::string name_;
  std::optional<Published> published_;
  std::optional<Verdict> own_verdict_;  // only if this leader reached it
  std::uint64_t revision_ = 0;          // of the marks on pods
  std::optional<SteadyTime> loss_counted_at_;
  bool container_died_ = false;
  std::string announced_key_;
};

}  // namespace whichrank::op
