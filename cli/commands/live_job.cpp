#include "cli/commands/live_job.h"

#include <sys/stat.h>

#include "cli/run/private_folder.h"
#include "cli/run/run_folder.h"
#include "lib/host/logs/log_files.h"

namespace whichrank::cli {
namespace {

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

}  // namespace

Result<LiveJob> find_live_job(const std::string& typed) {
  const Result<std::string> place = typed.empty() ? latest_run() : typed;
  if (!place) return place.error();
  struct stat status{};
  return LiveJob{*place, ::stat(place->c_str(), &status) == 0 ? std::nullopt : jobs::parse_job_name(*place)};
}

}  // namespace whichrank::cli
