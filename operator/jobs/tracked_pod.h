#pragma once

#include <map>

#include "lib/judge/evidence.h"
#include "lib/protocol/sidecar_report.h"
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
struct TrackedPod : judge::PodEvidence {
  std::optional<Peer> seen;       // by its preflight
  std::optional<WallTime> epoch;  // as its judge last said
  std::uint64_t digest_hash = 0;
  QueuedMarks queued;

  const PodState& state() const { return judge::state_in(*this, epoch); }
  bool is_left_behind() const { return judge::is_left_behind(*this, epoch); }

  void update(jobs::Pod changed);
  void set_report(SidecarReport latest);
};

using TrackedPods = std::map<std::string, TrackedPod>;  // by UID

// Keeps what a verdict or an annotation can use, since there may be thousands.
void set_preflight(TrackedPod& tracked, PreflightReport report);

// Patches the pod's status, which reaches its labels and annotations too but can change nothing that it runs.
Write pod_write(const TrackedPod& tracked, const std::string& topic, Write::Priority priority, Json patch);

// The preflight's annotation, and the labels of a pod whose sidecar was never heard or cannot watch its ranks.
void plan_pod_reports(TrackedPod& tracked, SteadyTime listening_since, const Now& now, Writes& writes);

}  // namespace whichrank::op
