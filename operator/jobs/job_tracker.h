#pragma once

#include <list>
#include <map>
#include <unordered_map>

#include "operator/jobs/attempt.h"
#include "operator/nodes/node_tracker.h"

namespace whichrank::op {

// Every injected pod, grouped into jobs and attempts, and every Diagnosis. It does no I/O, and is for one thread.
class JobTracker {
 public:
  JobTracker(const diagnosis::Catalogue& catalogue, const JobPolicy& policy, const NodeTracker& nodes,
             JobCounters counters);

  void pod_changed(jobs::Pod pod);
  void pod_deleted(const std::string& uid, const Now& now);
  void diagnosis_changed(const Json& object);
  void diagnosis_deleted(const std::string& uid);

  // Call once the first lists are complete. Until then pods are only collected, because their order decides attempts.
  void open();

  // Null if the pod is not known.
  TrackedPod* find(const std::string& uid);

  // These two are for a pod that find() knows.
  PeerGroup peers_of(const std::string& uid, const Peer& seen);
  SidecarAdvice on_report(const std::string& uid, SidecarReport report, const Now& now);

  void start_leading(const Now& now);
  void reconcile(const Now& now, Writes& writes);
  void sweep(const Now& now);

  struct Inventory {
    std::size_t pods = 0;
    std::size_t unreported = 0;
    std::vector<const Attempt*> running;
  };
  Inventory inventory();

 private:
  struct Stored {
    std::string uid;
    Published published;
    bool removing = false;
  };

  static std::string key_of(const jobs::Pod& pod);
  void place(jobs::Pod pod);

  AttemptContext context_;
  bool open_ = false;
  std::map<std::string, jobs::Pod> unplaced_;
  std::map<std::string, std::list<Attempt>> jobs_;  // oldest attempt first
  std::unordered_map<std::string, Attempt*> attempt_of_;
  std::map<std::pair<std::string, std::string>, Stored> diagnoses_;  // by namespace and name
};

}  // namespace whichrank::op
