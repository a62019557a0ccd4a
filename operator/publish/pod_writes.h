#pragma once

#include <map>

#include "lib/stall/stalls.h"
#include "operator/jobs/tracked_pod.h"
#include "operator/publish/diagnosis_object.h"

// Turns a verdict into writes to the job's pods.
namespace whichrank::op {

struct Marks {
  const jobs::VerdictSummary* summary = nullptr;  // null removes them
  std::string diagnosis;
  bool container_died = false;
};

// The annotation, labels and condition, in one write; none if the pod has them.
void plan_marks(TrackedPod& tracked, const Marks& marks, const Now& now, Writes& writes);

// On the job, and on a few of its pods, the culprits first.
void plan_events(const TrackedPods& pods, const std::string& kube_namespace, const jobs::JobRef& job,
                 const std::string& diagnosis, const jobs::VerdictSummary& summary, Writes& writes);

// On the job alone.
void plan_recovery_event(const std::string& kube_namespace, const jobs::JobRef& job, const std::string& diagnosis,
                         const jobs::VerdictSummary& summary, Writes& writes);

// The annotation on the straggler's pod, or its removal.
void plan_straggler(TrackedPod& tracked, const std::optional<Verdict>& straggler, Writes& writes);

struct ShownRanks {
  RankMap map;
  std::string pod_uid;
  SteadyTime at;
};

// The map for `whichrank top`, on one running pod of the job.
void plan_rank_map(const TrackedPods& pods, const RankMap& map, ShownRanks& shown, const Now& now, Writes& writes);

// Fails a running pod.
void plan_ending(const TrackedPod& tracked, Writes& writes);

}  // namespace whichrank::op
