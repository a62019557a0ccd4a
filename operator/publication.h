#pragma once

#include <map>

#include "lib/diagnosis/live/stalls.h"
#include "operator/diagnosis_object.h"
#include "operator/member.h"

// Turns a verdict into writes to the job's pods.
namespace whichrank::op {

// The annotation, labels and condition, in one write; none if the pod has them. Unless `shown`, removes them.
void plan_notice(Member& member, const std::string& diagnosis, const Published& published, bool shown, const Now& now,
                 Writes& writes);

// On the job, and on a few of its pods, the culprits first.
void plan_events(const std::map<std::string, Member>& members, const std::string& kube_namespace,
                 const jobs::Membership& job, const std::string& diagnosis, const jobs::Notice& notice, Writes& writes);

// The annotation on the straggler's pod, or its removal.
void plan_straggler(Member& member, const std::optional<diagnosis::Straggler>& straggler, Writes& writes);

// Fails a running pod.
void plan_ending(const Member& member, Writes& writes);

}  // namespace whichrank::op
