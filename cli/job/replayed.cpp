#include "cli/job/replayed.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include "cli/job/published.h"
#include "lib/base/file.h"
#include "lib/recording/events.h"
#include "lib/recording/packed.h"
#include "lib/recording/recorder.h"
#include "lib/recording/replay.h"

namespace whichrank::cli {
namespace {

constexpr std::size_t kRecordingHeadBytes = 1024;

Result<std::string> without_gzip(std::string bytes) {
  if (bytes.starts_with("\x1f\x8b")) return recording::gunzip(bytes);
  return bytes;
}

// No failure is claimed only of a job that was seen to end, to move or to be idle.
JobVerdict last_verdict(const recording::Replayed& replayed) {
  using Word = judge::JobState::Word;
  const judge::JobStatus& status = replayed.status;
  if (status.verdict() != nullptr) return {*status.verdict()};
  const Word word = status.state.word();
  if (status.last_pause) {
    const std::string summary = "Whether the job was hung is unknown. It was told to stop while it stood still: ";
    return {.verdict = {.summary = summary + status.last_pause->summary}, .is_unknown = true};
  }
  if (word == Word::ended && status.was_stopped) return {{.summary = "No failure found. The job was told to stop."}};
  if (replayed.is_final && status.no_failure && !status.is_failing()) return {*status.no_failure};
  const std::string at_end = fmt::format("at {}, where the recording ends", format_time(replayed.now.wall));
  if (replayed.is_damaged && !replayed.is_final) {
    return {.verdict = {.summary = "Whether the job was well is unknown. Part of the recording cannot be read."},
            .is_unknown = true};
  }
  if (word != Word::unknown && !status.is_failing())
    return {{.summary = fmt::format("No failure found. The job's state was \"{}\" {}.", to_string(word), at_end)}};
  return {.verdict = {.summary = fmt::format("Whether the job was well {}, is unknown. {}", at_end,
                                             status.is_failing() ? "It had begun to fail." : status.state.missing())},
          .is_unknown = true};
}

}  // namespace

bool is_recording(const std::string& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return false;
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::string head(kRecordingHeadBytes, '\0');
  head.resize(std::max<ssize_t>(::read(file.get(), head.data(), head.size()), 0));
  return without_gzip(std::move(head)).value_or("").starts_with(recording::kFirstBytes);
}

Result<std::string> read_recording(const std::string& path) {
  Result<std::string> bytes = read_file(path, recording::kLargestRecording);
  return bytes ? without_gzip(*std::move(bytes)) : bytes;
}

Result<JobVerdict> judge_recording(const diagnosis::Catalogue& catalogue, std::string_view recording, bool quote,
                                   const std::string& events_path) {
  recording::EventLines event_lines;
  std::string events;
  const auto before_judge = [&](judge::JobMemory& memory) {
    event_lines = {};
    if (quote || !memory.standing) return;
    Verdict verdict = *memory.standing->verdict;
    remove_quotes(verdict);
    memory.standing->verdict = std::make_shared<const Verdict>(std::move(verdict));
  };
  const auto on_status = [&](const judge::JobStatus& status, const Now& now) {
    if (!events_path.empty()) events += event_lines.next(status, now);
  };
  const Result<recording::Replayed> replayed =
      recording::replay(catalogue, recording, quote, {before_judge, on_status});
  if (!replayed) return Error{"cannot replay the recording: " + replayed.error().message};
  if (!events_path.empty()) {
    if (const Result<> written = write_file(events_path, events); !written) return written.error();
  }
  JobVerdict last = last_verdict(*replayed);
  std::vector<std::string>& notes = last.verdict.notes;
  for (const std::string& note : replayed->notes) notes.push_back("Of the recording: " + note);
  if (last.verdict.failed() && last.verdict.kind != VerdictKind::failure && !replayed->is_final)
    notes.push_back(
        fmt::format("The recording ends at {}, while the job stood still.", format_time(replayed->now.wall)));
  return last;
}

}  // namespace whichrank::cli
