#pragma once

#include <list>
#include <unordered_map>

#include "operator/jobs/attempt.h"
#include "operator/nodes/node_tracker.h"

namespace whichrank::op {

// Every watched pod, grouped into jobs and attempts, and every Diagnosis. It does no I/O. All calls but
// judge() need one lock. From gather() to publish(), only find() and the calls for a pod that it knows may come.
class JobTracker {
 public:
  JobTracker(const diagnosis::Catalogue& catalogue, const JobPolicy& policy, const NodeTracker& nodes,
             JobCounters counters, double writes_per_second = kDefaultWritesPerSecond);

  void pod_changed(jobs::Pod pod, const Now& now);
  void pod_deleted(const std::string& uid, const Now& now);
  // For a pod that is no longer to be watched, and has not ended.
  void forget(const std::string& uid);
  bool knows(const std::string& uid) const { return places_.contains(uid) || unplaced_.contains(uid); }
  void diagnosis_changed(WatchedDiagnosis diagnosis) { diagnoses_.changed(std::move(diagnosis)); }
  void diagnosis_changed(const Json& object) { diagnosis_changed(watched_diagnosis(object)); }
  void diagnosis_deleted(const std::string& uid) { diagnoses_.deleted(uid); }
  // An Event in which a controller says that it could not create a pod.
  void refusal_changed(const Json& event);
  void refusal_deleted(const std::string& uid);
  StopNotices& stop_notices() { return stop_notices_; }
  // This one needs no lock.
  Teams& teams() { return teams_; }
  // Call once the first lists are complete. Until then pods are only collected, because their order decides attempts.
  void open(const Now& now);

  // Null if the pod is not known.
  TrackedPod* find(const std::string& uid);
  // These four are for a pod that find() knows.
  void set_preflight(TrackedPod& tracked, PreflightReport report) { preflights_.set(tracked, std::move(report)); }
  PeerGroup peers_of(const std::string& uid, const Peer& seen);
  // The nodes of the few pods of its attempt that follow it by UID, so that each pod is named about as often.
  std::vector<std::string> nodes_of_neighbours(const std::string& uid) const;
  SidecarAdvice on_report(const std::string& uid, SidecarReport report, const Now& now);

  // Rebuilds every job's attempts and phases from the cluster's objects.
  void start_leading(const Now& now);
  // Forgets every judgement, and every write that the watches have not shown.
  void stop_leading();

  // One round: copies pointers to the evidence, judges that, and writes what the cluster does not yet show.
  void gather(const Now& now);
  void judge();
  void publish(const Now& now, Writes& writes);
  // All three, for a caller that has no lock.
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
  static void drop_empty_attempts(Job& job);
  void regroup(Job& job, const Epochs& epochs);
  void gather(Attempts& attempts, const Now& now);
  void hand_over(Attempts& attempts, const Now& now);
  bool succeeds(const Attempt& attempt, const std::function<void()>& step) const;

  DiagnosisStore diagnoses_;
  Teams teams_;
  StopNotices stop_notices_;
  PreflightReports preflights_;
  jobs::Refusals refusals_;
  std::map<std::string, Json> refusal_keys_;  // by the Event's UID: the fields by which it is forgotten
  RecordingBudget recording_budget_;
  const double writes_per_second_;
  AttemptContext context_;
  std::vector<Attempt*> round_;  // those that have been gathered, and not yet published
  bool open_ = false;
  std::map<std::string, jobs::Pod> unplaced_;
  std::map<std::string, Job> jobs_;
  std::unordered_map<std::string, Place> places_;  // by the pod's UID
};

}  // namespace whichrank::op
