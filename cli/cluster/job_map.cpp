#include "cli/cluster/job_map.h"

#include <algorithm>

#include "cli/cluster/coverage.h"
#include "cli/cluster/objects.h"
#include "lib/base/text.h"
#include "lib/model/names.h"

namespace whichrank::cli {
namespace {

bool is_in_phase(const Json& pod, std::string_view phase) { return json_string(pod, {"status", "phase"}) == phase; }

std::string why_no_map(const Coverage& coverage) {
  if (coverage.level == Coverage::Level::not_running) return "None of its pods runs yet.";
  if (coverage.level == Coverage::Level::none) return "The job is not watched.";
  return "Either it has shown neither NCCL calls nor lines of progress, or the operator is not at work: `kubectl "
         "whichrank doctor` tells which.";
}

// Of pods that have all ended. Each index of an Indexed Job must succeed, and any of its pods may do that.
bool have_failed(const std::vector<Json>& pods) {
  std::map<std::pair<std::string, std::string>, bool> has_index_succeeded;
  for (const Json& pod : pods) {
    const Json& labels = json_object(pod, {"metadata", "labels"});
    const std::string index = json_string(labels, {"batch.kubernetes.io/job-completion-index"});
    if (index.empty()) continue;
    has_index_succeeded[{json_string(labels, {"batch.kubernetes.io/job-name"}), index}] |=
        is_in_phase(pod, "Succeeded");
  }
  return std::ranges::none_of(pods, [](const Json& pod) { return is_in_phase(pod, "Succeeded"); }) ||
         std::ranges::any_of(has_index_succeeded, [](const auto& entry) { return !entry.second; });
}

}  // namespace

JobMap map_on_pods(const std::vector<Json>& pods) {
  const auto is_over = [](const Json& pod) { return is_in_phase(pod, "Succeeded") || is_in_phase(pod, "Failed"); };
  if (!pods.empty() && std::ranges::all_of(pods, is_over)) {
    return {.map = {.state = have_failed(pods) ? "failed" : "ended", .has_ended = true}};
  }

  JobMap newest;
  for (const Json& pod : pods) {
    if (!is_in_phase(pod, "Running")) continue;
    const std::string text = json_string(pod, {"metadata", "annotations", names::kRanksAnnotation});
    TimedMap map = timed_map_from_json(parse_json(text).value_or({}));
    if (map.at > newest.map.at) newest = {std::move(map), name_of(pod)};
  }
  if (!newest.holder.empty()) return newest;
  return {.map = {.state = "unknown", .missing = why_no_map(coverage_of(pods))}};
}

}  // namespace whichrank::cli
