#include <fmt/core.h>

#include "cli/commands/commands.h"
#include "cli/job/bundle_file.h"
#include "lib/base/text.h"
#include "lib/recording/packed.h"

namespace whichrank::cli {
namespace {

// The operator keeps it under the name of its Diagnosis.
Result<std::string> recording_of(const Kubectl& kubectl, const Json& diagnosis) {
  const Result<Json> found = kubectl.list(
      {"recordings.whichrank.dev", "--field-selector=metadata.name=" + json_string(diagnosis, {"metadata", "name"})});
  if (!found && !is_absent(found.error())) return found.error();
  if (!found || found->empty()) return Error{"the operator has kept none"};
  return recording::unpack(json_string(found->front(), {"spec", "data"}));
}

}  // namespace

Result<int> bundle(const Kubectl& kubectl, const BundleOptions& options) {
  const std::optional<jobs::JobName> name = jobs::parse_job_name(options.job);
  if (!name) return Error{fmt::format("{} is not KIND/NAME, where KIND is one of {}", options.job, kind_words())};
  Result<JobRecord> record = find_job(kubectl, *name);
  if (!record) return record.error();

  const std::string path = options.file.empty() ? name->name + ".whichrank.tar.gz" : options.file;
  const std::size_t pods = record->pods.size();
  const bool has_diagnosis = !record->diagnosis.is_null();
  const Result<std::string> recording = has_diagnosis ? recording_of(kubectl, record->diagnosis) : std::string();
  const Result<BundleCounts> counts =
      write_bundle(path, name->text(), *std::move(record), logs_from(kubectl), recording.value_or(""));
  if (!counts) return counts.error();
  std::string text = fmt::format("Saved {}, {} and {} Diagnosis in {}.\n", counted(pods, "pod"),
                                 counted(counts->logs, "log"), has_diagnosis ? "the" : "no", printable(path));
  if (counts->unread > 0) text += fmt::format("{} could not be read in full.\n", counted(counts->unread, "more log"));
  if (!recording) text += fmt::format("It holds no recording: {}.\n", printable(recording.error().message));
  if (recording && has_diagnosis) text += "It holds the operator's recording, for `whichrank diagnose --replay`.\n";
  text += "Secrets in known forms are masked; look through it before you share it.\nNext: whichrank diagnose " +
          shell_word(printable(path.starts_with('-') ? "./" + path : path)) + "\n";
  return print_and_exit(text, kExitFine);
}

}  // namespace whichrank::cli
