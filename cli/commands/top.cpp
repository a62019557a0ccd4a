#include <fmt/core.h>
#include <sys/stat.h>

#include "cli/commands/commands.h"
#include "cli/job/record.h"
#include "cli/render/rank_grid.h"
#include "cli/run/private_folder.h"
#include "cli/run/run_folder.h"
#include "lib/base/daemon.h"
#include "lib/base/text.h"
#include "lib/host/logs/log_files.h"
#include "lib/model/names.h"

namespace whichrank::cli {
namespace {

constexpr Seconds kFolderInterval = 1s;
constexpr Seconds kClusterInterval = 2s;
constexpr std::string_view kClearScreen = "\x1b[H\x1b[J";

Result<std::string> latest_run() {
  std::string latest;
  std::int64_t latest_change = 0;
  for (const std::string& folder : host::expand_glob(std::string(kPrivateFolderStem) + "*")) {
    struct stat status{};
    if (::lstat(folder.c_str(), &status) != 0 || status.st_uid != ::geteuid() || status.st_mtim.tv_sec < latest_change)
      continue;
    if (!read_map(folder)) continue;
    latest = folder;
    latest_change = status.st_mtim.tv_sec;
  }
  if (!latest.empty()) return latest;
  return Error{"no `whichrank run` of yours runs alone on this machine; name its --folder, or a job such as job/llm"};
}

// The newest of the running pods' annotations. `holder` is that pod, which is all that need be read next time.
Result<TimedMap> map_of_job(const Kubectl& kubectl, const jobs::JobName& name, std::string& holder) {
  const auto map_on = [](const Json& pod) {
    if (json_string(pod, {"status", "phase"}) != "Running") return TimedMap();
    return timed_map_from_json(
        parse_json(json_string(pod, {"metadata", "annotations", names::kRanksAnnotation})).value_or({}));
  };
  TimedMap newest = holder.empty() ? TimedMap() : map_on(kubectl.json({"get", "pod", holder}).value_or({}));
  if (!newest.groups.empty()) return newest;
  const Result<std::vector<Json>> pods = pods_of_job(kubectl, name);
  if (!pods) return pods.error();
  for (const Json& pod : *pods) {
    if (TimedMap map = map_on(pod); map.at > newest.at) {
      newest = std::move(map);
      holder = json_string(pod, {"metadata", "name"});
    }
  }
  return newest;
}

}  // namespace

Result<int> top(const Kubectl& kubectl, const TopOptions& options) {
  const Result<std::string> place = options.job.empty() ? latest_run() : options.job;
  if (!place) return place.error();
  struct stat status{};
  const std::optional<jobs::JobName> job =
      ::stat(place->c_str(), &status) == 0 ? std::nullopt : jobs::parse_job_name(*place);
  const bool is_live = !options.once && ::isatty(STDOUT_FILENO) != 0;
  std::string holder;
  for (;; sleep_for(job ? kClusterInterval : kFolderInterval)) {
    const Result<TimedMap> map = job ? map_of_job(kubectl, *job, holder) : read_map(*place);
    if (!map) return map.error();
    const std::string age =
        map->groups.empty() ? "" : fmt::format(", {} {}", job ? "unchanged since" : "at", format_time(map->at));
    const Result<int> printed =
        print_and_exit(fmt::format("{}{}{}\n\n{}", is_live ? kClearScreen : "", printable(*place), age,
                                   map->has_ended ? "The job has ended.\n" : to_grid(map->groups, wants_colour())),
                       kExitFine);
    if (!printed || !is_live) return printed;
  }
}

}  // namespace whichrank::cli
