#pragma once

#include <deque>

#include "lib/judge/job_judge.h"

// Keeps what a JobJudge is given, so that `replay` gives the same statuses. docs/recordings.md has the format.
namespace whichrank::recording {

inline constexpr int kFormatVersion = 1;
inline constexpr std::size_t kLargestRecording = 64 << 20;
inline constexpr std::string_view kFirstBytes = R"({"whichrank_recording":)";

// It does no I/O and reads no clock. Digests and activities must be as `digest_from_json` and `activity_from_json`
// gave them, since those round times and shorten strings. All else is stored exactly.
class Recorder {
 public:
  // The recording never exceeds `limit` bytes: its oldest part is dropped. `job` tells it from other jobs' recordings.
  Recorder(const std::string& job, std::size_t limit);

  // Before `begin`: keeps an earlier judge's recording in front of ours, if it is of the same job.
  void continue_from(std::string_view earlier);

  // With the arguments of each new JobJudge.
  void begin(const judge::JudgePolicy& policy, const judge::JobMemory& memory, const Now& now);
  // With the arguments and the result of each JobJudge::update.
  void add(const judge::JobEvidence& evidence, const Now& now, const judge::JobStatus& status);

  std::string bytes() const;
  std::size_t size() const { return size_; }

  // What brings a copy up to date: bytes to append to it, or to replace it with.
  struct Change {
    bool replaces = false;
    std::string bytes;
  };
  Change take_change();

 private:
  void append(std::string_view line);
  void begin_part(std::string_view first_line);
  void resume(const judge::JobEvidence& evidence, const Now& now, judge::JobMemory memory);
  void leave_out(const Now& now);
  void drop_oldest();

  std::string header_;
  std::size_t limit_;
  std::deque<std::string> parts_;  // a replay can begin at the start of any
  std::size_t size_;
  std::size_t first_line_size_ = 0;   // of the last part
  std::optional<std::size_t> taken_;  // how many bytes the copy has; empty if it must be replaced
  judge::JudgePolicy policy_;
  judge::JobEvidence last_;
  std::optional<SteadyTime> retry_at_;  // set while the evidence is too large for the limit
};

}  // namespace whichrank::recording
