#include "cli/cluster/job_map.h"

#include <algorithm>

#include "cli/cluster/objects.h"
#include "lib/base/text.h"
#include "lib/model/names.h"

namespace whichrank::cli {
namespace {

constexpr std::size_t kLongestPodNote = 400;

bool is_in_phase(const Json& pod, std::string_view phase) { return json_string(pod, {"status", "phase"}) == phase; }

bool carries_label(const Json& pod, const char* label) {
  return json_object(pod, {"metadata", "labels"}).contains(label);
}

std::string annotation_as_line(const Json& pod, const char* key) {
  return shorten(printable(join(split(json_string(pod, {"metadata", "annotations", key}), '\n'), " ")),
                 kLongestPodNote);
}

// What this running pod says of why its job has no map; or "".
std::string why_unseen(const Json& pod) {
  const std::string name = name_of(pod);
  if (!carries_label(pod, names::kInjectedLabel) && !carries_label(pod, names::kLeftOutLabel)) {
    return "The job is not watched: pod " + name +
           " was not injected. It has not opted in, or was created while the operator was away.";
  }
  if (sidecar_of(pod).is_null())
    return "The job is not watched: pod " + name + " has no sidecar. " +
           annotation_as_line(pod, names::kNoteAnnotation);
  if (carries_label(pod, names::kUnreportedLabel))
    return "The job is not heard: pod " + name + " does not report, as when a network policy is in the way.";
  if (carries_label(pod, names::kUnwatchedLabel))
    return "The ranks of pod " + name + " are not watched. " + annotation_as_line(pod, names::kUnwatchedLabel);
  return "";
}

std::string why_no_map(const std::vector<const Json*>& running) {
  if (running.empty()) return "None of its pods runs yet.";
  for (const Json* pod : running) {
    if (std::string why = why_unseen(*pod); !why.empty()) return why;
  }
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
  std::vector<const Json*> running;
  for (const Json& pod : pods) {
    if (!is_in_phase(pod, "Running")) continue;
    running.push_back(&pod);
    const std::string text = json_string(pod, {"metadata", "annotations", names::kRanksAnnotation});
    TimedMap map = timed_map_from_json(parse_json(text).value_or({}));
    if (map.at > newest.map.at) newest = {std::move(map), name_of(pod)};
  }
  if (!newest.holder.empty()) return newest;
  return {.map = {.state = "unknown", .missing = why_no_map(running)}};
}

}  // namespace whichrank::cli
