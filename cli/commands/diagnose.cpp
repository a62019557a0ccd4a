#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

#include "cli/commands/commands.h"
#include "cli/files.h"
#include "cli/job/bundle_file.h"
#include "cli/job/replayed.h"
#include "cli/job/verdict.h"
#include "cli/render/html.h"

namespace whichrank::cli {
namespace {

std::optional<jobs::JobName> job_named_by(const std::string& argument) {
  struct stat status{};
  return ::lstat(argument.c_str(), &status) == 0 ? std::nullopt : jobs::parse_job_name(argument);
}

Result<std::string> recording_in(const std::vector<std::string>& paths) {
  const std::string& path = paths.front();
  if (paths.size() > 1) return Error{"a recording must be named alone"};
  if (is_recording(path)) return read_recording(path);
  if (!is_bundle(path)) return Error{"--replay and --events need a recording or a bundle, and " + path + " is neither"};
  const Result<Bundle> saved = open_bundle(path);
  if (!saved) return saved.error();
  Result<std::string> recording = saved->recording();
  return recording ? recording : Error{"cannot replay the recording: " + recording.error().message};
}

Result<JobVerdict> judge(const diagnosis::Catalogue& catalogue, const Kubectl& kubectl,
                         const DiagnoseOptions& options) {
  if (options.replay || !options.events.empty() || std::ranges::any_of(options.paths, is_recording)) {
    if (std::error_code error; std::filesystem::equivalent(options.events, options.paths.front(), error))
      return Error{"--events would overwrite " + options.events + ", which is the input"};
    const Result<std::string> recording = recording_in(options.paths);
    return recording ? judge_recording(catalogue, *recording, !options.no_quotes, options.events) : recording.error();
  }
  JudgeOptions how{.quote = !options.no_quotes, .logs_only = options.logs_only};
  for (const std::string& argument : options.paths) {
    const std::optional<jobs::JobName> job = job_named_by(argument);
    if (!job && !is_bundle(argument)) continue;
    if (options.paths.size() > 1) {
      return Error{argument + (job ? " is no file, and a job in a cluster" : " is a bundle, which") +
                   " must be named alone"};
    }
    if (job) {
      const Result<JobRecord> record = find_job(kubectl, *job);
      return record ? judge_job(catalogue, *record, logs_from(kubectl), how) : record.error();
    }
    how.pods_at_once = 1;
    const Result<Bundle> saved = open_bundle(argument);
    return saved ? judge_job(catalogue, saved->record, saved->logs, how) : saved.error();
  }
  Result<Verdict> verdict = judge_files(catalogue, options.paths, how.quote);
  if (!verdict) return verdict.error();
  return JobVerdict{*std::move(verdict)};
}

}  // namespace

Result<int> diagnose(const Kubectl& kubectl, const DiagnoseOptions& options) {
  const Result<diagnosis::Catalogue> catalogue = diagnosis::load_catalogue(options.rule_files);
  if (!catalogue) return catalogue.error();
  Result<JobVerdict> judged = judge(*catalogue, kubectl, options);
  if (!judged) return judged.error();
  if (options.explain) note_demotions(judged->verdict);
  const Verdict& verdict = judged->verdict;
  const int exit_code = judged->is_unknown ? kExitBadInput : kExitFine;
  return print_and_exit(options.output == "json"   ? dump_json(to_json(verdict), 2) + "\n"
                        : options.output == "html" ? to_html(verdict)
                                                   : to_text(verdict, wants_colour()),
                        verdict.failed() ? kExitFailed : exit_code);
}

}  // namespace whichrank::cli
