#pragma once

#include <atomic>
#include <mutex>
#include <set>
#include <thread>

#include "cli/run/run_folder.h"
#include "cli/run/tap_reader.h"
#include "lib/evidence/digester.h"

namespace whichrank::cli {

// Digests the job's output on a thread of its own, and writes our lines between the job's.
class JobOutput {
 public:
  // `messages` is the job's real standard error. `name` is this member's, or empty for the only one.
  JobOutput(const diagnosis::Catalogue& catalogue, const std::string& name, const std::vector<OutputTap>& taps,
            int messages);

  // Writes "whichrank: TEXT" as a line of its own.
  void say(const std::string& text);

  // Reads what is left, once the job has ended.
  void finish();

  void describe(Member& member, bool with_digest);

  // What a verdict must say of output that was not read; or empty.
  std::string what_was_missed() const;

 private:
  bool read_next(std::size_t tap);
  void remove_own_lines(std::string& bytes) const;

  const int messages_;
  std::vector<TapReader> readers_;
  std::vector<std::size_t> streams_;
  std::mutex mutex_;
  diagnosis::Digester digester_;
  std::set<std::string> own_texts_;  // they go to the job's file too, and are no evidence
  std::uint64_t advances_ = 0;
  std::optional<WallTime> printed_at_;
  bool has_ended_ = false;
  std::jthread thread_;
};

}  // namespace whichrank::cli
