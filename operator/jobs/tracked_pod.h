#pragma once

#include <optional>

#include "lib/base/clock.h"
#include "lib/jobs/pod.h"
#include "lib/model/digest.h"
#include "lib/model/progress.h"
#include "operator/publish/write.h"

namespace whichrank::op {

// What a sidecar sends.
struct SidecarReport {
  Digest digest;
  std::uint64_t hash = 0;  // of the digest as it was sent
  bool failed = false;     // by the pod's own evidence
  bool sees_output = true;
  bool is_last = false;
  ProgressReport progress;
};

// One pod of an attempt, with all that was heard from it. It is kept for a while after the pod has gone.
struct TrackedPod {
  jobs::Pod pod;
  std::optional<SteadyTime> gone_since;

  std::optional<Peer> seen;  // by its preflight
  std::optional<PreflightReport> preflight;
  std::optional<SidecarReport> report;
  std::optional<SteadyTime> heard_at;  // empty if the report is only the short one from the termination message
  bool reported_failure = false;       // before anyone asked it to stop

  // What has been queued for it, so that nothing is written twice.
  std::uint64_t noticed_revision = 0;
  std::uint64_t notice_hash = 0;
  std::string notice_condition;
  std::optional<std::string> straggler_text;
  bool preflight_due = true;
  std::optional<bool> marked_unreported;

  bool is_running() const { return !gone_since && pod.sidecar_running_since.has_value(); }
};

// Keeps what a verdict or an annotation can use, since there may be thousands.
void set_preflight(TrackedPod& tracked, PreflightReport report);

// Patches the pod's status, which reaches its labels and annotations too but can change nothing that it runs.
Write pod_write(const TrackedPod& tracked, const std::string& topic, Write::Priority priority, Json patch);

// The preflight's annotation, and the label of a pod whose sidecar was never heard.
void plan_pod_reports(TrackedPod& tracked, SteadyTime listening_since, const Now& now, Writes& writes);

}  // namespace whichrank::op
