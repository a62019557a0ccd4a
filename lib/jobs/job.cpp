#include "lib/jobs/job.h"

#include <algorithm>

#include "lib/jobs/container.h"
#include "lib/jobs/kind_rules.h"
#include "lib/jobs/ownership.h"
#include "lib/model/names.h"

namespace whichrank::jobs {
namespace {

// The last kind takes any pod.
JobRef recognised(const PodMarks& pod) {
  std::optional<JobRef> job;
  for (const Kind& kind : all_kinds()) {
    if (!job && kind.recognise != nullptr) job = kind.recognise(pod, kind);
  }
  return std::move(job).value_or(JobRef());
}

std::optional<WallTime> end_of_containers(const Json& pod) {
  std::optional<WallTime> last;
  for (const Json& status : json_array(pod, {"status", "containerStatuses"})) {
    const Json& end = json_at(status, {"state", "terminated"});
    if (end.is_null()) return std::nullopt;
    last = std::max(last, parse_time(json_string(end, {"finishedAt"})));
  }
  return last;
}

}  // namespace

std::string literal_setting(const Json& pod, std::string_view name) {
  for (const Json& container : json_array(pod, {"spec", "containers"})) {
    const std::string value = json_string(variable_of(container, name), {"value"});
    if (!value.empty()) return value.find("$(") == std::string::npos ? value : "";
  }
  return "";
}

JobRef job_ref_of(const Json& pod) {
  const PodMarks marks(pod);
  JobRef job = recognised(marks);
  if (std::string attempt = marks[names::kAttemptLabel]; !attempt.empty()) job.attempt = std::move(attempt);
  if (const auto node_rank = rules::small_number(literal_setting(pod, "PET_NODE_RANK"))) job.index = node_rank;
  const Json& controller = marks.controller();
  if (job.creator.empty() && !controller.is_null()) {
    job.creator = json_string(controller, {"kind"}) + "/" + json_string(controller, {"name"});
  }
  read_workload(pod, job);
  job.is_rolled = job.workload.may_idle || job.creator.starts_with("StatefulSet/");
  job.owner = owner_of(marks);
  job.queue = queue_of(marks);
  job.left_at = end_of_containers(pod);
  return job;
}

}  // namespace whichrank::jobs
