#pragma once

#include "operator/jobs/tracked_pod.h"

// Compares a pod with what it should show, and writes what differs.
namespace whichrank::op {

// Patches the pod's status, which reaches its labels and annotations too but can change nothing that it runs.
Write pod_write(const jobs::Pod& pod, const std::string& topic, Write::Priority priority, Json patch);
// For a pod that is no longer watched.
Write removal_of_marks(const jobs::Pod& pod);

// An empty text removes the annotation.
Json annotation_patch(const char* name, const std::string& text);

// The annotation, the labels and the condition, in one write.
void write_marks(TrackedPod& tracked, const std::shared_ptr<const Marks>& marks, const Now& now, Writes& writes);

void write_straggler(TrackedPod& tracked, const std::string& text, const Now& now, Writes& writes);

// Fails a running pod. A deadline that is no longer wanted is taken out of the queue.
void write_deadline(TrackedPod& tracked, bool is_wanted, const Now& now, Writes& writes);
bool shows_our_deadline(const TrackedPod& tracked);

// The preflight's annotation, and the labels of a pod whose sidecar was never heard or cannot watch its ranks.
void write_pod_reports(TrackedPod& tracked, SteadyTime listening_since, const Now& now, Writes& writes);

}  // namespace whichrank::op
