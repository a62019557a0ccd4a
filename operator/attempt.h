#pragma once

#include <functional>
#include <map>

#include "lib/diagnosis/catalogue.h"
#include "operator/diagnosis_object.h"
#include "operator/member.h"

namespace whichrank::op {

// What an attempt needs from around it.
struct Surroundings {
  const diagnosis::Catalogue& catalogue;
  double diagnosis_seconds = 0;
  std::function<void(const jobs::Pod&, PodState&)> add_node_facts;
  std::function<bool(const std::string& node)> is_node_lost;
  std::function<const Published*(const std::string& kube_namespace, const std::string& name)> find_diagnosis;
  std::function<void(const Verdict&)> count_verdict;
  double leading_since = 0;
};

struct SidecarAdvice {
  int again_in = 0;   // seconds
  bool hold = false;  // keep the pod from ending: a Job's podFailurePolicy reads its conditions only then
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
  void adopt(const Surroundings& around);
  void plan(const Surroundings& around, const Now& now, Writes& writes);

  // Forgets what was queued, for a replica that stops or starts leading.
  void forget_plans();

  // Frees what is no longer needed, and returns the UIDs of the pods that it dropped.
  std::vector<std::string> sweep(const Now& now);

  std::map<std::string, Member>& members() { return members_; }

 private:
  int heartbeat_seconds() const;
  bool has_failure(const Surroundings& around, const Now& now) const;
  bool is_fresh(const Member& member) const;
  bool is_ready(const Surroundings& around, const Now& now) const;
  std::string derived_name() const;
  void decide(const Surroundings& around, const Now& now, Writes& writes);
  void withdraw_if_recovered(Writes& writes);
  void write_diagnosis(Writes& writes) const;

  const std::string kube_namespace_;
  jobs::Membership job_;
  std::map<std::string, Member> members_;  // by UID
  std::optional<double> alarm_since_;
  std::optional<double> idle_since_;
  double judged_at_ = 0;
  bool has_news_ = false;

  std::string name_;
  std::optional<Published> published_;
  std::optional<Verdict> own_verdict_;  // only if this leader reached it
  std::uint64_t revision_ = 0;          // of the notice on pods
  std::string announced_gist_;
};

}  // namespace whichrank::op
