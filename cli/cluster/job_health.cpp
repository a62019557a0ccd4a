#include "cli/cluster/job_health.h"

#include <algorithm>
#include <array>

#include "cli/cluster/job_map.h"
#include "lib/base/text.h"
#include "lib/model/names.h"
#include "lib/model/timed_map.h"
#include "lib/model/verdict_terms.h"

namespace whichrank::cli {
namespace {

constexpr std::size_t kLongestMissing = 400;
constexpr auto kStatesWorstFirst =
    std::to_array<std::string_view>({"stalled", "failed", "failing", "loss-nan", "gpus-idle", "paused", "unknown",
                                     "pending", "idle", "moving", "ended"});

std::ptrdiff_t place_of_state(std::string_view state) {
  return std::ranges::find(kStatesWorstFirst, state) - kStatesWorstFirst.begin();
}

bool is_in(const GpuPod* pod, std::string_view phase) { return json_string(pod->object, {"status", "phase"}) == phase; }

std::string newest_reason(const JobPods& pods) {
  const auto marked =
      std::find_if(pods.rbegin(), pods.rend(), [](auto* pod) { return !pod->pod.reason_label.empty(); });
  return marked == pods.rend() ? "" : printable((*marked)->pod.reason_label);
}

std::optional<TimedMap> newest_map_on(const JobPods& pods) {
  std::optional<TimedMap> newest;
  for (const GpuPod* pod : pods) {
    if (pod->pod.ranks_hash == 0) continue;
    const std::string text = json_string(pod->object, {"metadata", "annotations", names::kRanksAnnotation});
    TimedMap map = timed_map_from_json(parse_json(text).value_or({}));
    if (map.at > (newest ? newest->at : WallTime())) newest = std::move(map);
  }
  return newest;
}

bool is_heard_by_agent(const GpuPod* pod) {
  const Json& labels = json_object(pod->object, {"metadata", "labels"});
  return labels.contains(names::kWatchedByLabel) && !labels.contains(names::kUnreportedLabel);
}

// Of pods that share a verdict, none of which has ended.
JobHealth health_of_unit(const JobPods& pods, WallTime now) {
  JobHealth health{.reason = newest_reason(pods)};
  const std::optional<TimedMap> written = newest_map_on(pods);
  if (written) {
    const TimedMap map = as_of(*written, now);
    const bool is_fresh = now <= map.expires.value_or(map.at + kLifetimeOfUndatedMap);
    if (place_of_state(map.state) < std::ssize(kStatesWorstFirst)) health.state = map.state;
    if (is_fresh && health.reason == reasons::kGpusIdle) health.state = "gpus-idle";
    if (is_fresh && health.reason == reasons::kLossNaN) health.state = "loss-nan";
    health.missing = map.missing;
    health.last_progress = map.last_progress;
    if (is_fresh) health.step_time = map.step_time;
  }
  const auto starting = std::ranges::find_if(pods, [](const GpuPod* pod) { return !is_in(pod, "Running"); });
  const auto runs_on_gpus = [](const GpuPod* pod) { return pod->pod.gpus > 0 && is_in(pod, "Running"); };
  if (health.state == "unknown" && starting != pods.end() && std::ranges::none_of(pods, runs_on_gpus)) {
    health.state = "pending";
    health.missing = (*starting)->pod.pending ? (*starting)->pod.pending->message : "";
  } else if (health.state != "unknown") {
    health.missing.clear();
  } else if (!written && std::ranges::all_of(pods, is_heard_by_agent)) {
    health.is_only_quiet = true;
    health.missing = "It is watched, and has shown neither NCCL calls nor lines of progress, as when a server waits.";
  } else if (health.missing.empty()) {
    health.missing = "No operator has published NCCL calls or lines of progress of it.";
  }
  health.missing = shorten(printable(health.missing), kLongestMissing);
  return health;
}

// The operator takes pods that seem independent for a gang once their ranks show it, and then writes one map for all.
bool has_map_of_other_pods(const GpuPod* pod) {
  if (pod->pod.job.workload_declared || pod->pod.job.selector.empty()) return false;
  const std::optional<TimedMap> map = newest_map_on({pod});
  if (!map) return false;
  int ranks = 0;
  for (const RankGroup& group : map->groups) ranks += group.ranks.size();
  return ranks > std::max(pod->pod.gpus, 1.0);
}

// The pods of the last job of this name that succeeded under a verdict which exit code 0 does not withdraw.
JobPods wasted_successes(const JobPods& pods) {
  const jobs::Pod& last = pods.back()->pod;
  JobPods wasted;
  std::ranges::copy_if(pods, std::back_inserter(wasted), [&](const GpuPod* listed) {
    const jobs::Pod& pod = listed->pod;
    const bool is_of_last_job =
        last.job.uid.empty() ? pod.state.ended_at.value_or(pod.created) >= last.created : pod.job.uid == last.job.uid;
    return is_of_last_job && is_in(listed, "Succeeded") &&
           (pod.reason_label == reasons::kLossNaN || pod.reason_label == reasons::kGpusIdle);
  });
  return wasted;
}

}  // namespace

bool has_pod_ended(const GpuPod* pod) { return is_in(pod, "Succeeded") || is_in(pod, "Failed"); }

// A verdict that stands counts for more than the lack of fresh evidence.
std::pair<std::ptrdiff_t, std::ptrdiff_t> badness_order(const JobHealth& health) {
  const std::ptrdiff_t place = place_of_state(health.state);
  return std::pair(health.reason.empty() ? place : std::min(place, place_of_state("paused") - 1), place);
}

bool is_trouble(const JobHealth& health) { return badness_order(health).first < place_of_state("paused"); }

JobHealth health_of_live_pods(const JobPods& pods, WallTime now) {
  const auto carries_map = [](const GpuPod* pod) { return pod->pod.ranks_hash != 0; };
  if (std::ranges::count_if(pods, carries_map) == 1 && std::ranges::any_of(pods, has_map_of_other_pods))
    return health_of_unit(pods, now);
  JobPods gang;
  std::vector<JobHealth> units;
  for (const GpuPod* pod : pods) {
    if (!pod->pod.job.workload.is_independent) {
      gang.push_back(pod);
      continue;
    }
    units.push_back(health_of_unit({pod}, now));
    if (pods.size() > 1) units.back().pod = printable(pod->pod.state.pod);
  }
  if (!gang.empty()) units.push_back(health_of_unit(gang, now));
  // A sweep always has trials that wait for room, so it is pending only while none runs.
  const auto is_waiting = [](const JobHealth& unit) { return unit.state == "pending" && unit.reason.empty(); };
  if (!std::ranges::all_of(units, is_waiting)) std::erase_if(units, is_waiting);
  return std::ranges::min(units, {}, badness_order);
}

JobHealth health_of_ended_pods(const JobPods& pods) {
  std::vector<Json> objects;
  for (const GpuPod* pod : pods) objects.push_back(pod->object);
  JobHealth health{.state = map_on_pods(objects).map.state};
  // Older pods may have succeeded in an earlier job of this name.
  if (is_in(pods.back(), "Failed") && !pods.back()->pod.reason_label.empty()) health.state = "failed";
  health.reason = newest_reason(health.state == "failed" ? pods : wasted_successes(pods));
  if (const std::optional<TimedMap> map = newest_map_on(pods)) health.last_progress = map->last_progress;
  return health;
}

}  // namespace whichrank::cli
