#include <fmt/core.h>

#include "cli/cluster/coverage.h"
#include "cli/cluster/job_map.h"
#include "cli/commands/commands.h"
#include "cli/commands/live_job.h"
#include "cli/job/record.h"
#include "cli/render/rank_grid.h"
#include "cli/run/run_folder.h"
#include "lib/base/daemon.h"
#include "lib/base/text.h"

namespace whichrank::cli {
namespace {

constexpr Seconds kFolderInterval = 1s;
constexpr Seconds kClusterInterval = 2s;
constexpr int kRedrawsPerListing = 5;
constexpr std::string_view kClearScreen = "\x1b[H\x1b[J";

// `holder` is the pod that had the newest map. If it is given and still has one, only that pod is read, and
// `unseen` stays as it is.
Result<TimedMap> map_of_job(const Kubectl& kubectl, const jobs::JobName& name, std::string& holder,
                            std::string& unseen) {
  JobMap found =
      holder.empty() ? JobMap() : map_on_pods(std::vector<Json>(1, kubectl.json({"get", "pod", holder}).value_or({})));
  if (found.holder.empty()) {
    const Result<std::vector<Json>> pods = pods_of_job(kubectl, name);
    if (!pods) return pods.error();
    found = map_on_pods(*pods);
    unseen.clear();
    for (const std::string& gap : coverage_of(*pods).unseen) unseen += "Not seen: " + gap + "\n";
  }
  holder = found.holder;
  return found.map;
}

}  // namespace

Result<int> top(const Kubectl& kubectl, const TopOptions& options) {
  const Result<LiveJob> found = find_live_job(options.job);
  if (!found) return found.error();
  const auto& [place, job] = *found;
  const bool is_live = !options.once && ::isatty(STDOUT_FILENO) != 0;
  std::string holder;
  std::string unseen;
  for (int redraw = 0;; ++redraw, sleep_for(job ? kClusterInterval : kFolderInterval)) {
    // The operator may have moved the map to another pod.
    if (redraw % kRedrawsPerListing == 0) holder.clear();
    const Result<TimedMap> map = job ? map_of_job(kubectl, *job, holder, unseen) : read_map(place);
    if (!map) return map.error();
    const std::string written = map->at == WallTime() ? "" : ", at " + format_time(map->at);
    const Result<int> printed = print_and_exit(fmt::format("{}{}{}\n{}", is_live ? kClearScreen : "", printable(place),
                                                           written, to_grid(*map, wall_now(), wants_colour())) +
                                                   unseen,
                                               kExitFine);
    if (!printed || !is_live) return printed;
  }
}

}  // namespace whichrank::cli
