#pragma once

#include <string>
#include <vector>

#include "lib/jobs/node_record.h"

// The pod that runs the preflight on a whole node, and what its output shows.
namespace whichrank::jobs {

// The GPUs that a pod must ask for to have the whole node, as resource limits.
Json all_gpus_of(const Json& node);

// The pod, from the chart's PodTemplate. It waits while a job has any of the GPUs.
Json check_pod(const Json& pod_template, const std::string& node, const Json& gpus,
               const std::vector<std::string>& arguments);

// The ids of the checks that failed, in the table that the pod prints.
std::vector<std::string> failed_checks(const std::string& table);

// And of those that could not see what they need.
std::vector<std::string> unknown_checks(const std::string& table);

// The preflight exits 0 when it could not see. This says why such a run does not show that the node works, or is "" if
// it does: it must have passed some hardware, tested the GPUs and RDMA ports that the node had, and passed each check
// that failed before.
std::string why_unproven(const std::string& table, const Equipment& had, const std::vector<std::string>& failed_before);

}  // namespace whichrank::jobs
