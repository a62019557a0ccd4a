#pragma once

#include <map>

#include "operator/bulletin.h"
#include "operator/member.h"
#include "operator/stall_watch.h"
#include "operator/surroundings.h"

namespace whichrank::op {

struct SidecarAdvice {
  int again_in = 0;   // seconds
  bool hold = false;  // keep the pod from ending: a Job's podFailurePolicy reads its conditions only then
  Guidance guidance;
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
  SidecarAdvice hear(const std::string& uid, SidecarReport report, const Now& now);

  // Takes up the Diagnosis that an earlier leader wrote, if there is one.
  void adopt(const Surroundings& around) { bulletin_.adopt(around); }
  void plan(const Surroundings& around, const Now& now, Writes& writes);

  // Forgets what was queued, for a replica that stops or starts leading.
  void forget_plans();

  // Frees what is no longer needed, and returns the UIDs of the pods that it dropped.
  std::vector<std::string> sweep(const Now& now);

  std::map<std::string, Member>& members() { return members_; }
  const std::string& kube_namespace() const { return kube_namespace_; }
  const jobs::Membership& job() const { return job_; }
  const StallWatch& stall_watch() const { return stall_watch_; }
  bool is_running() const;

 private:
  int heartbeat_seconds() const;
  bool has_failure(const Surroundings& around, const Now& now) const;
  bool is_fresh(const Member& member) const;
  bool is_ready(const Surroundings& around, const Now& now) const;
  void decide(const Surroundings& around, const Now& now, Writes& writes);
  void watch_for_stall(const Surroundings& around, const Now& now, Writes& writes);
  void end_if_wanted(const Surroundings& around, Writes& writes);
  bool has_recovered(const Now& now) const;
  bool shows_failure() const { return bulletin_.has_diagnosis() && !bulletin_.current()->live; }

  const std::string kube_namespace_;
  jobs::Membership job_;
  std::map<std::string, Member> members_;  // by UID
  std::optional<double> failing_since_;
  std::optional<double> idle_since_;
  double judged_at_ = 0;
  bool has_news_ = false;
  StallWatch stall_watch_;
  bool ended_ = false;  // by us, so how its pods end says nothing
  Bulletin bulletin_{kube_namespace_, job_, members_};
};

}  // namespace whichrank::op
