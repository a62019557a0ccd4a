#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <unordered_set>

#include "lib/evidence/decode/batch.h"
#include "lib/evidence/log/progress.h"

namespace whichrank::diagnosis {

// A field of an earlier run's observations, and of a pod's last: a moment before the last run, in seconds since 1970.
inline constexpr const char* kBetweenRunsField = "between_runs";

// Recognises a later run in a whole file by what one run cannot do, however its pods' logs were joined: a dead rank
// trains again, or the job starts after it has ended and fallen silent. RunBoundaries weighs the weaker signs.
class RerunDetector {
 public:
  struct Rerun {
    std::int64_t order = 0;           // of its first line
    std::optional<WallTime> between;  // the two runs
    bool follows_death = false;
  };

  // NCCL's banner, or a launcher's.
  struct Start {
    std::int64_t order = 0;
    std::optional<WallTime> time;
    std::string_view host;
    bool is_launcher = false;
  };

  struct Failure {
    std::int64_t order = 0;
    std::optional<int> rank;  // that printed it
    bool is_uncaught = false;
    bool ends_rank = false;
    bool ends_process = false;
    bool is_rendezvous = false;
    bool is_own_fault = false;
  };

  explicit RerunDetector(const Progress& progress) : progress_(&progress) {}

  // Lines [first, end) of the batch, whose line 0 has the place `order` among the pod's lines.
  void read(const Batch& batch, std::size_t first, std::size_t end, std::int64_t order);

  // Each of these says whether a later run has begun, before its message is recorded.
  std::optional<Rerun> shown_by_steps() const;
  std::optional<Rerun> shown_by_start(const Start& start) const;
  std::optional<Rerun> shown_by(const Failure& failure) const;

  void on_start(const Start& start);
  void on_failure(const Failure& failure, const Batch::Line& line);
  void on_finish(std::int64_t order, const Batch::Line& line);
  // A launcher that lives may start its workers again, and its retries are one run.
  void on_launcher_at_work() { launcher_lives_ = true; }
  void on_launcher_summary();

  // Where a job started after a death, with no proof that it was another run. 0 if nowhere.
  std::int64_t possible_start() const;
  // Grows with each silence after a run's end.
  std::uint64_t silences() const { return silences_; }

 private:
  // The last line of a run that has ended, and what followed it.
  struct End {
    std::int64_t order = 0;
    std::optional<std::int64_t> step;
    std::optional<Rerun> first_silence;
    Seconds longest_silence{};
    bool has_banner = false;
  };

  void end_at(std::int64_t order, const Batch::Line& line);
  std::optional<Rerun> after_silent_end(const Start& start) const;
  bool has_started_again() const;
  bool may_be_retry() const;
  Rerun rerun() const;

  const Progress* progress_;
  std::optional<End> end_;
  std::optional<WallTime> latest_;  // joined logs go back in time, which is no silence
  std::optional<WallTime> started_at_;
  std::unordered_set<int> dead_ranks_;
  std::set<std::string, std::less<>> started_hosts_;
  std::int64_t possible_start_ = 0;
  std::uint64_t silences_ = 0;
  bool has_died_ = false;
  bool launcher_lives_ = false;
  bool launcher_gave_up_ = false;
};

}  // namespace whichrank::diagnosis
