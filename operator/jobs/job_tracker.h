#pragma once

#include <list>
#include <unordered_map>

#include "operator/jobs/attempt.h"
#include "operator/nodes/node_tracker.h"

namespace whichrank::op {

// Every injected pod, grouped into jobs and attempts, and every Diagnosis. It does no I/O. All calls need one lock,
// and only find(), peers_of() and on_report() may come while reconcile() runs unlocked work.
class JobTracker {
 public:
  JobTracker(
      const diagnosis::Catalogue& catalogue, const JobPolicy& policy, const NodeTracker& nodes, JobCounters counters,
      RunUnlocked run_unlocked = [](const auto& work) { work(); });

  void pod_changed(jobs::Pod pod, const Now& now);
  void pod_deleted(const std::string& uid, const Now& now);
  void diagnosis_changed(const Json& object) { diagnoses_.changed(object); }
  void diagnosis_deleted(const std::string& uid) { diagnoses_.deleted(uid); }
  // Call once the first lists are complete. Until then pods are only collected, because their order decides attempts.
  void open(const Now& now);

  // Null if the pod is not known.
  TrackedPod* find(const std::string& uid);
  // These three are for a pod that find() knows.
  PeerGroup peers_of(const std::string& uid, const Peer& seen);
  // The nodes of the few pods of its attempt that follow it by UID, so that each pod is named about as often.
  std::vector<std::string> nodes_of_neighbours(const std::string& uid) const;
  SidecarAdvice on_report(const std::string& uid, SidecarReport report, const Now& now);

  // Rebuilds every job's attempts and phases from the cluster's objects.
  void start_leading(const Now& now);
  void reconcile(const Now& now, Writes& writes);
  void sweep(const Now& now);

  struct Inventory {
    std::size_t pods = 0;
    std::size_t unreported = 0;
    std::vector<const Attempt*> running;
  };
  Inventory inventory() const;

 private:
  using Attempts = std::list<Attempt>;  // oldest first

  struct Job {
    std::map<std::string, Attempts> units;  // a gang has one, and independent pods one each
    bool spans_pods = false;                // by its output, whatever its spec suggested
    bool needs_regrouping = false;
  };
  struct Place {
    Job* job = nullptr;
    Attempt* attempt = nullptr;
  };
  using Epochs = std::map<std::string, std::optional<WallTime>>;

  Attempt& place(TrackedPod tracked, const Epochs& epochs);
  void regroup(Job& job, const Epochs& epochs);
  void reconcile(Attempts& attempts, const Now& now, Writes& writes);

  DiagnosisStore diagnoses_;
  AttemptContext context_;
  bool open_ = false;
  std::map<std::string, jobs::Pod> unplaced_;
  std::map<std::string, Job> jobs_;
  std::unordered_map<std::string, Place> places_;  // by the pod's UID
};

}  // namespace whichrank::op
