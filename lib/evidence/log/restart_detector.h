#pragma once

#include <algorithm>

namespace whichrank::diagnosis {

// Counts how often a pod's workers have been started again, by their launcher or with their container.
class RestartDetector {
 public:
  int attempt() const { return attempt_; }

  // `mid_run`: the launcher reported it as it happened, and not in the summary that it prints as it exits.
  void on_worker_exit(bool mid_run) {
    workers_ended_ = true;
    launcher_lives_ = mid_run;
  }
  void on_launcher_summary() { launcher_lives_ = false; }

  // Whether a line from a rank that was seen before, or a start-up banner, comes from a new process.
  bool known_rank_is_new() const { return launcher_lives_; }
  bool banner_is_new() const { return workers_ended_; }

  void restart() {
    workers_ended_ = false;
    launcher_lives_ = false;
    attempt_ = std::min(attempt_ + 1, kMostAttempts);
  }
  // For a new epoch, whose first run is attempt 0.
  void forget(int attempts) { attempt_ -= attempts; }

 private:
  static constexpr int kMostAttempts = 1 << 20;

  int attempt_ = 0;
  bool workers_ended_ = false;
  bool launcher_lives_ = false;
};

}  // namespace whichrank::diagnosis
