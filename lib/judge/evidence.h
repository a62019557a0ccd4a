#pragma once

#include <memory>
#include <span>

#include "lib/fabric/link.h"
#include "lib/jobs/pending.h"
#include "lib/model/digest.h"
#include "lib/model/progress.h"
#include "lib/stall/job_ranks.h"

// All that a JobJudge is given. What a pointer leads to never changes: newer evidence is a new object. So a copy is
// cheap, and safe to read in another thread.
namespace whichrank::judge {

// What the cluster and the node's agent know of the node under one pod.
struct NodeEvidence {
  bool is_lost = false;                 // Kubernetes says that it has stopped answering
  std::optional<WallTime> rebooted_at;  // when it was last seen to have a new boot id
  std::vector<Finding> findings;        // those that confirm or rule out a cause
  std::vector<std::string> kernel_log;  // Xid and OOM lines about this pod
};

// One report of a pod's watcher: its sidecar, or `whichrank run` on one node.
struct PodReport {
  std::shared_ptr<const Digest> digest;  // never null; the same object while the output shows nothing new
  bool sees_output = true;
  bool is_last = false;    // the watcher has read all, and ends
  std::int64_t epoch = 0;  // the id of the epoch that the digest is scoped to
  ProgressReport progress;
};

// One pod of a job. Outside Kubernetes, `local_pod` makes one for a node.
struct PodEvidence {
  std::shared_ptr<const jobs::Pod> pod;                   // never null
  std::shared_ptr<const std::vector<PodState>> failures;  // oldest first; a restart or a deletion would hide them
  std::optional<SteadyTime> gone_since;                   // its object has left the API server

  std::optional<PodReport> report;
  std::optional<SteadyTime> heard_at;  // empty if the report is only the short one from the termination message
  std::shared_ptr<const stall::ReportedActivity> activity;  // from the last report

  std::shared_ptr<const PreflightReport> preflight;
  std::shared_ptr<const NodeEvidence> node;

  // The ways to bring it up to date. They keep what a later state would hide.
  void see(jobs::Pod changed);
  void see_gone(const Now& now);
  void see_activity(Activity seen, SteadyTime received_at);

  // Its watcher runs, as far as the cluster knows.
  bool is_running() const { return !gone_since && pod->sidecar_running_since.has_value(); }
  bool is_live() const { return is_running() && report && !report->is_last; }
};

// A command that runs outside Kubernetes. `name` is what its digests are called, and may be empty for the only one.
struct LocalProcess {
  std::string name;
  std::string node;
  WallTime started_at;
  bool may_idle = false;
  std::optional<int> exit_code;  // 128 + N for signal N
  std::optional<WallTime> ended_at;
  std::optional<WallTime> told_to_stop_at;  // by a signal from outside
};
jobs::Pod local_pod(const LocalProcess& process);

using NodePair = std::pair<std::string, std::string>;

struct LinkEvidence {
  NodePair nodes;
  std::vector<fabric::Measurement> measurements;  // none if the test could not be run
};

// What the job's other attempts show, since a replacement pod works with the survivors.
struct Siblings {
  std::optional<SteadyTime> last_move;                 // of any of them
  bool is_replaced = false;                            // a later attempt has a pod that runs
  std::vector<std::shared_ptr<const jobs::Pod>> pods;  // those of the earlier attempts that still run
};

struct JobEvidence {
  std::vector<PodEvidence> pods;  // in any order
  Siblings siblings;
  std::optional<jobs::Refusal> refusal;
  std::optional<LinkEvidence> link;  // the answer to JobStatus::link_to_test

  Seconds heartbeat = 5s;  // how often each watcher reports when it has no news
  Seconds clock_error{};   // how far the times of different pods' activities may still disagree
  // Since when watchers could reach this judge, if they had to find it first.
  std::optional<SteadyTime> listening_since;
  // No more evidence will come, so nothing is waited for: the job has exited, or is looked at only once.
  bool is_final = false;
};

// An `epoch` is the time at which the job last recovered, if it has. See JobMemory::epoch_of.

// The failure that began the pod's trouble in this epoch, or else its present state.
const PodState& state_in(const PodEvidence& evidence, std::optional<WallTime> epoch);
// The pod failed or was deleted, for good, and the job has gone on without it.
bool is_left_behind(const PodEvidence& evidence, std::optional<WallTime> epoch);

}  // namespace whichrank::judge
