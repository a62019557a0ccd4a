#pragma once

#include <map>
#include <string>

#include "lib/jobs/device_claims.h"
#include "lib/jobs/watching.h"
#include "operator/jobs/job_tracker.h"

namespace whichrank::op {

// Gives the trackers the pods that are watched, with their true number of GPUs. Both depend on objects other than the
// pod: its namespace, and its ResourceClaims. Every call needs the trackers' lock.
class PodIntake {
 public:
  PodIntake(std::string charts_namespace, JobTracker& jobs, NodeTracker& nodes)
      : namespaces_(std::move(charts_namespace)), jobs_(jobs), nodes_(nodes) {}

  void pod_changed(jobs::Pod pod, jobs::OptIn opt_in, const Now& now);
  void pod_deleted(const std::string& uid, const Now& now);
  void namespace_changed(const Json& object, const Now& now);
  void namespace_deleted(const std::string& uid) { namespaces_.deleted(uid); }
  void claim_changed(const Json& object, const Now& now);
  void claim_deleted(const std::string& uid) { claims_.deleted(uid); }

  // Takes our marks off the pods that have opted out, where they would stay as they were. For the leader.
  void reconcile(const Now& now, Writes& writes);

 private:
  struct OptedOut {
    jobs::Pod pod;
    WriteSlot slot;
  };
  struct Dependent {
    jobs::Pod pod;
    jobs::OptIn opt_in = jobs::OptIn::no;
  };

  void pass_on(const jobs::Pod& pod, jobs::OptIn opt_in, const Now& now);

  jobs::WatchedNamespaces namespaces_;
  jobs::DeviceClaims claims_;
  JobTracker& jobs_;
  NodeTracker& nodes_;
  std::map<std::string, OptedOut> opted_out_;    // by UID, while they show marks
  std::map<std::string, Dependent> dependents_;  // by UID: the pods that a namespace or a claim may change
};

}  // namespace whichrank::op
