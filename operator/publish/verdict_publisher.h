#pragma once

#include <map>

#include "operator/jobs/judgement.h"

namespace whichrank::op {

// Up to this size every pod is told everything. Past it, writes are rationed.
inline constexpr std::size_t kSmallJob = 32;

// What the cluster has been told of one attempt, and the writes that keep it up to date. It points into the attempt.
class VerdictPublisher {
 public:
  VerdictPublisher(const std::string& kube_namespace, const jobs::JobRef& job, std::map<std::string, TrackedPod>& pods)
      : kube_namespace_(kube_namespace), job_(job), pods_(pods) {}
  VerdictPublisher(const VerdictPublisher&) = delete;
  VerdictPublisher& operator=(const VerdictPublisher&) = delete;

  enum class Kind { failure, stall_alarm, pause };

  // Takes up the Diagnosis that an earlier leader wrote, if there is one.
  void adopt(const AttemptContext& context);
  void publish(Judgement judgement, Kind kind, const AttemptContext& context, const Now& now, Writes& writes);
  void withdraw(Writes& writes);

  // The pods' notices and the Events. If the job `moves`, a pause that an earlier leader announced is cleared too.
  void reconcile(bool moves, const Now& now, Writes& writes);

  // Null if nothing was said, or it was withdrawn.
  const Published* current() const { return published_ && !published_->withdrawn ? &*published_ : nullptr; }

  // A Diagnosis stands. A stall that may yet be a pause has none.
  bool has_diagnosis() const { return current() != nullptr && !published_->summary.tentative; }
  bool is_own() const { return own_verdict_.has_value(); }
  bool is_shown_by(const TrackedPod& tracked) const;

  void free_verdict() { own_verdict_.reset(); }
  void forget();

 private:
  std::string derived_name() const;
  void write_diagnosis(bool is_news, Writes& writes) const;

  const std::string& kube_namespace_;
  const jobs::JobRef& job_;
  std::map<std::string, TrackedPod>& pods_;
  std::string name_;
  std::optional<Published> published_;
  std::optional<Verdict> own_verdict_;  // only if this leader reached it
  std::uint64_t revision_ = 0;          // of the notice on pods
  std::string announced_key_;
};

}  // namespace whichrank::op
