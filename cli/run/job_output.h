#pragma once

#include <atomic>
#include <mutex>
#include <set>
#include <thread>

#include "cli/run/member.h"
#include "cli/run/tap_reader.h"
#include "lib/evidence/digester.h"
#include "lib/stall/pace.h"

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

  // Sets its progress, and whether its output is read.
  void describe(Member& member);
  // Steps alone renew its digest only every few seconds, unless it `is_wanted`. A new error does so at once.
  void renew_digest(Member& member, bool is_wanted);

  void forget_before(WallTime epoch);
  // Lines are stamped by the job's clock, so that all members' can be put in order.
  void set_clock_offset(Seconds offset) { clock_offset_ = offset; }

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
  ProgressReport progress_;
  stall::Pace pace_{stall::Pace::kPrintedSteps};
  std::atomic<Seconds> clock_offset_{};
  bool has_unsent_change_ = true;
  std::string sent_errors_;
  std::optional<SteadyTime> sent_at_;
  bool has_ended_ = false;
  std::jthread thread_;
};

}  // namespace whichrank::cli
