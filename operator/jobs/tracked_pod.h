#pragma once

#include <map>

#include "lib/jobs/pod.h"
#include "lib/judge/failures.h"
#include "lib/protocol/sidecar_report.h"
#include "lib/stall/job_ranks.h"
#include "operator/publish/write.h"

namespace whichrank::op {

using protocol::SidecarReport;

// What has been queued for a pod, so that nothing is written twice.
struct QueuedMarks {
  std::uint64_t revision = 0;  // its VerdictPublisher's
  std::uint64_t annotation_hash = 0;
  std::string condition;
  std::string diagnosis;
  std::optional<std::string> straggler;
  bool preflight_due = true;
  std::optional<bool> unreported;
  std::optional<std::uint64_t> unwatched_hash;
};

// One pod of an attempt, with all that was heard from it. It is kept for a while after the pod has gone.
struct TrackedPod {
  jobs::Pod pod;
  std::optional<SteadyTime> gone_since;
  std::optional<Peer> seen;  // by its preflight
  std::optional<PreflightReport> preflight;

  std::optional<WallTime> epoch;          // what ended before this belongs to an earlier verdict
  std::optional<PodState> first_failure;  // in this epoch; a restart or a deletion would hide it
  std::optional<SidecarReport> report;
  std::uint64_t reports = 0;
  std::optional<SteadyTime> heard_at;  // empty if the report is only the short one from the termination message
  std::optional<judge::LoggedFailure> logged_failure;
  std::optional<stall::ReportedActivity> activity;  // from the last report

  QueuedMarks queued;

  const PodState& state() const;
  bool is_running() const { return !gone_since && pod.sidecar_running_since.has_value(); }
  bool is_live() const { return is_running() && report && !report->is_last; }
  bool is_left_behind() const;

  void update(jobs::Pod changed);
  void mark_gone(const Now& now);
  // `epoch_id` is the job's; the report of a sidecar that has not heard of it is cut down to it.
  void set_report(SidecarReport latest, std::int64_t epoch_id, const diagnosis::Catalogue& catalogue);
  // Forgets the failures that the job has recovered from, which are all that are known.
  void begin_epoch(WallTime began, const diagnosis::Catalogue& catalogue);
  // For a failure whose Diagnosis has expired, and so no longer says whether the job recovered.
  void forget_failure_before(WallTime limit);
};

using TrackedPods = std::map<std::string, TrackedPod>;  // by UID

// Keeps what a verdict or an annotation can use, since there may be thousands.
void set_preflight(TrackedPod& tracked, PreflightReport report);

// Patches the pod's status, which reaches its labels and annotations too but can change nothing that it runs.
Write pod_write(const TrackedPod& tracked, const std::string& topic, Write::Priority priority, Json patch);

// The preflight's annotation, and the labels of a pod whose sidecar was never heard or cannot watch its ranks.
void plan_pod_reports(TrackedPod& tracked, SteadyTime listening_since, const Now& now, Writes& writes);

}  // namespace whichrank::op
