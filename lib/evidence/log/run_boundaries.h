#pragma once

#include <cstdint>
#include <optional>
#include <set>

#include "lib/evidence/log/progress.h"

namespace whichrank::diagnosis {

// Finds where a later run begins in a log that was appended to. A launcher's own retries are one run.
// Several pods' logs, one after another, also show a start after a failure. So a start is certain to be a new run's
// only if training then gets further than before, the same launcher or rank fails again, or RerunDetector says so.
class RunBoundaries {
 public:
  struct Failure {
    std::int64_t order = 0;
    std::optional<int> dead_rank;  // its exception was not caught
    bool is_deadly = false;
    bool is_final = false;
    bool is_own_fault = false;
    bool is_exit_mid_run = false;  // torchrun's word, after which it may retry
  };

  // The lines of earlier runs are [begin, end) among the pod's.
  struct Lines {
    std::int64_t begin = 0;
    std::int64_t end = 0;

    bool contains(std::int64_t order) const { return order >= begin && order < end; }
  };

  explicit RunBoundaries(Progress& progress) : progress_(progress) {}

  // Another file or container says nothing of the runs in the last one.
  void on_new_source(std::int64_t order);
  void on_failure(const Failure& failure);
  // `first_rank` tells the launchers of several nodes apart.
  void on_launcher_summary(std::int64_t order, int first_rank);
  void on_start(std::int64_t order, bool is_launcher);
  void on_rerun(std::int64_t order);

  Lines certain() const;
  // Up to a start that may be a later run's. Empty if there is none.
  Lines possible() const;
  // Grows with each start, so that one run's messages are not counted as repeats of another's.
  std::uint64_t starts() const { return starts_; }

 private:
  // What has been seen since the last certain boundary.
  struct Pending {
    std::optional<std::int64_t> start;
    bool has_banner = false;
    bool has_launch = false;
    std::optional<std::int64_t> step_at_death;
    bool had_own_fault = false;
    std::set<int> launchers;  // that have given up
    std::set<int> dead_before_start;
    std::set<int> dead_since_start;
    bool died_since_start = false;
    bool exited_since_start = false;
    bool launcher_lives = false;
  };

  void propose(std::int64_t order);
  void confirm();
  bool got_further() const;

  Progress& progress_;
  std::int64_t source_began_ = 0;
  Lines earlier_;
  Pending pending_;
  std::uint64_t starts_ = 0;
};

}  // namespace whichrank::diagnosis
