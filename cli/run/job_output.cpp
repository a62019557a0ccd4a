#include "cli/run/job_output.h"

#include <fmt/core.h>
#include <sys/resource.h>

#include <algorithm>

#include "lib/base/daemon.h"
#include "lib/model/rank_variables.h"

namespace whichrank::cli {
namespace {

constexpr Seconds kOutputPoll = 50ms;
constexpr int kParserNiceness = 10;  // so that a flood of output takes little CPU from the job
// After the job's end, a file that is not read within this time is skipped to its last bytes.
constexpr Seconds kCatchUpTime = 0.4s;
constexpr std::uint64_t kLastBytesRead = 8 << 20;
// How long a line of ours waits for the job to end its own.
constexpr Seconds kLineEndWait = 0.5s;
constexpr Seconds kLineEndPoll = 10ms;
constexpr std::size_t kMostOwnTexts = 64;
constexpr std::string_view kOwnPrefix = "whichrank: ";
constexpr Seconds kDigestInterval = 10s;
constexpr std::size_t kLargestMemberDigest = 4 * kDigestLimit;

// Changes when an error is printed, and when the job goes on from one.
std::string errors_in(const Digest& digest) {
  std::string errors;
  for (const Observation& observation : digest.observations) {
    if (observation.weight == 0) continue;
    errors += fmt::format("{} {} {};", observation.order, observation.count, observation.steps_after);
  }
  return errors;
}

}  // namespace

JobOutput::JobOutput(const diagnosis::Catalogue& catalogue, const std::string& name, const std::vector<OutputTap>& taps,
                     int messages)
    : messages_(messages), digester_(catalogue, name) {
  for (const OutputTap& tap : taps) {
    streams_.push_back(digester_.open(readers_.empty() ? "stdout" : "stderr"));
    readers_.emplace_back(tap);
  }
  std::map<std::string, std::string> hints;
  for (const char* variable : rank_variables()) {
    if (std::string value = environment(variable); !value.empty()) hints[variable] = std::move(value);
  }
  digester_.set_environment(hints);
  thread_ = std::jthread([this](const std::stop_token& stop) {
    ::setpriority(PRIO_PROCESS, ::gettid(), std::max(kParserNiceness, ::getpriority(PRIO_PROCESS, 0)));
    while (!stop.stop_requested()) {
      bool has_read = false;
      for (std::size_t tap = 0; tap < readers_.size(); ++tap) has_read |= read_next(tap);
      if (!has_read) sleep_for(kOutputPoll, stop);
    }
  });
}

void JobOutput::remove_own_lines(std::string& bytes) const {
  for (const std::string& text : own_texts_) {
    for (std::size_t at = 0; (at = bytes.find(text, at)) != std::string::npos;) bytes.erase(at, text.size());
  }
}

bool JobOutput::read_next(std::size_t tap) {
  TapReader& reader = readers_[tap];
  const std::uint64_t skipped = reader.skipped();
  std::string bytes = reader.read();
  if (bytes.empty()) return false;
  if (reader.skipped() != skipped) bytes.insert(0, "\n");
  const std::lock_guard lock(mutex_);
  if (reader.is_file() && bytes.find(kOwnPrefix) != std::string::npos) remove_own_lines(bytes);
  digester_.set_time(wall_now() + clock_offset_.load());
  has_unsent_change_ = true;
  digester_.feed(streams_[tap], bytes);
  const diagnosis::Advances advances = digester_.advances();
  if (std::exchange(advances_, advances.count) == advances.count) return true;
  pace_.see(steady_now());
  if (advances.training) {
    ++progress_.moves;
    progress_.printed_at = steady_now();
    progress_.prints_evaluation = advances.evaluating;
  }
  return true;
}

void JobOutput::finish() {
  thread_ = {};
  has_ended_ = true;
  const SteadyTime deadline = steady_now() + kCatchUpTime;
  for (std::size_t tap = 0; tap < readers_.size(); ++tap) {
    // Up to a fixed end, because a helper of the job may go on writing.
    const std::uint64_t end = readers_[tap].end();
    while (readers_[tap].position() < end && steady_now() < deadline && read_next(tap)) {
    }
    if (readers_[tap].position() + kLastBytesRead < end) {
      readers_[tap].skip_to_last(kLastBytesRead);
      digester_.feed(streams_[tap], "\n");
    }
    while (readers_[tap].position() < end && read_next(tap)) {
    }
    digester_.close(streams_[tap]);
  }
  has_unsent_change_ = true;
}

void JobOutput::describe(Member& member) {
  const std::lock_guard lock(mutex_);
  member.sees_output = std::ranges::any_of(readers_, &TapReader::is_readable);
  member.progress = progress_;
  const std::optional<SteadyTime> deadline = pace_.deadline();
  if (progress_.printed_at && deadline && *deadline <= steady_now()) member.progress.quiet_since = deadline;
}

void JobOutput::renew_digest(Member& member, bool is_wanted) {
  std::unique_lock lock(mutex_);
  if (!has_unsent_change_) return;
  const Digest digest = digester_.digest();
  std::string errors = errors_in(digest);
  if (!is_wanted && errors == sent_errors_ && sent_at_ > steady_now() - kDigestInterval) return;
  has_unsent_change_ = false;
  sent_errors_ = std::move(errors);
  sent_at_ = steady_now();
  lock.unlock();
  member.digest = encode_digest(digest, kLargestMemberDigest);
  ++member.digest_number;
}

void JobOutput::forget_before(WallTime epoch) {
  const std::lock_guard lock(mutex_);
  digester_.forget_before(epoch);
  has_unsent_change_ = true;
  sent_at_.reset();
}

std::string JobOutput::what_was_missed() const {
  if (!std::ranges::all_of(readers_, &TapReader::is_readable))
    return "Output that goes to a terminal, a socket or an unreadable file is not read. To have it judged, add: "
           "2>&1 | tee job.log";
  std::uint64_t skipped = 0;
  for (const TapReader& reader : readers_) skipped += reader.skipped();
  if (skipped == 0) return "";
  return fmt::format("{} MB of the output came too fast to be read. `whichrank diagnose` reads a whole log.",
                     skipped / 1'000'000 + 1);
}

void JobOutput::say(const std::string& text) {
  std::string line = fmt::format("{}{}\n", kOwnPrefix, text);
  {
    const std::lock_guard lock(mutex_);
    if (own_texts_.size() == kMostOwnTexts) own_texts_.clear();
    own_texts_.insert(line);
  }
  const TapReader& errors = readers_.back();
  const SteadyTime deadline = steady_now() + (has_ended_ ? 0s : kLineEndWait);
  while (!errors.is_at_line_start() && steady_now() < deadline) sleep_for(kLineEndPoll);
  // On a terminal the cursor is not known, and is often at the end of a progress bar.
  if (!errors.is_at_line_start() || ::isatty(messages_) != 0) line.insert(0, "\n");
  // The job may have written to this file through another descriptor, and left this one behind.
  ::lseek(messages_, 0, SEEK_END);
  std::ignore = ::write(messages_, line.data(), line.size());
}

}  // namespace whichrank::cli
