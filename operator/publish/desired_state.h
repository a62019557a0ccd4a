#pragma once

#include "lib/judge/status.h"
#include "lib/model/timed_map.h"
#include "operator/publish/diagnosis_object.h"
#include "operator/publish/write.h"
#include "operator/settings.h"

// What the cluster should show of one attempt, as pure functions of its status and its pods.
namespace whichrank::op {

// Up to this size every pod is told everything. Past it, writes are rationed.
inline constexpr std::size_t kSmallJob = 32;

using Pods = std::span<const judge::PodEvidence>;

// A verdict on one pod. What is empty is absent.
struct Marks {
  std::string annotation;
  std::string reason;     // a label
  std::string diagnosis;  // a label
  std::string condition;  // its type
  std::string message;    // the condition's
  bool is_culprit = false;
  std::uint64_t annotation_hash = 0;
  std::uint64_t hash = 0;  // of all that a pod's object is compared with

  bool is_shown_by(const jobs::Pod& pod) const;
};

struct DesiredPod {
  std::shared_ptr<const Marks> marks;  // null leaves them as they are
  bool is_straggler = false;
  bool has_deadline = false;
};

struct DesiredState {
  std::vector<DesiredPod> pods;  // in the order given
  std::string straggler;         // the annotation
  TimedMap map;                  // without its times of writing and expiry
  std::optional<std::size_t> map_holder;
};

// What else decides it.
struct Publication {
  const jobs::VerdictSummary* summary = nullptr;  // of the verdict that stands, as the pods have been told it
  std::string diagnosis;                          // empty unless the object exists
  bool keeps_marks = false;  // as while the Diagnosis is on its way, so that one write for each pod will do
  bool has_spoken = false;   // this leader has had a verdict on the attempt
  std::function<bool(const std::string& diagnosis)> is_withdrawn = [](const std::string&) { return false; };
  JobPolicy::Ending ending = JobPolicy::Ending::never;
};

DesiredState desired(const judge::JobStatus& status, Pods pods, const Publication& publication, const Now& now);

// The caller adds the job's key, the expiry and the incident.
Published desired_diagnosis(const judge::JobStatus& status, const judge::Standing& standing, Pods pods);

// On the job, and on a few of its pods, the culprits first.
Writes desired_events(const judge::JobStatus& status, Pods pods, const DiagnosisHeader& header,
                      const jobs::VerdictSummary& summary);
// Likewise, once whichrank has ended the job.
inline constexpr const char* kEndedReason = "EndedByWhichrank";
Writes ending_events(const judge::JobStatus& status, Pods pods, const DiagnosisHeader& header,
                     const jobs::VerdictSummary& summary);
// On the job alone.
Writes recovery_events(const DiagnosisHeader& header, const jobs::VerdictSummary& summary);

// The job has gone on without this pod.
bool is_left_behind(const judge::JobStatus& status, const judge::PodEvidence& pod);

}  // namespace whichrank::op
