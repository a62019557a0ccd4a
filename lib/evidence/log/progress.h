#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "lib/base/clock.h"
#include "lib/evidence/decode/batch.h"
#include "lib/evidence/log/advances.h"
#include "lib/rules/literals.h"

namespace whichrank::diagnosis {

// The last few advances that a pod printed, which tell an error that it went on from.
// Most lines of a log are progress, so they are read backwards, and only until those are found.
class Progress {
 public:
  static const Literals& words();

  // Lines [first, end) of the batch, whose line 0 has the place `order` among the pod's lines.
  void read(const Batch& batch, std::size_t first, std::size_t end, std::int64_t order, LiteralScanner& words);

  // The program printed its result.
  void finish(std::int64_t order, std::int64_t line) {
    finished_ = order;
    finished_line_ = line;
  }
  // What went wrong before this line did not stop the program from starting.
  void become_ready(std::int64_t order) { ready_ = order; }
  // A server's progress, which is no sign of training.
  void serve(std::int64_t order, const Batch::Line& line);

  bool finished() const { return finished_ >= 0 && (marks_.empty() || marks_.back().order <= finished_); }
  // The job is starting up again, so a line with a step in it may be a setting.
  void restart() {
    advances_.training = false;
    last_of_word_ = {};
  }

  // Counts the new steps above `step` from here on, up to kStepsPastFatal.
  void watch_beyond(std::optional<std::int64_t> step) {
    highest_step_ = step;
    steps_beyond_ = 0;
  }
  int steps_beyond() const { return steps_beyond_; }

  Advances advances() const { return advances_; }
  // Counted up to kStepsPastError, or else kStepsPastFatal.
  int steps_after(std::int64_t order) const;
  // From the first to the last of the latest steps, of those from this line on. Zero without stamps.
  Seconds time_training_since(std::int64_t order) const;
  // For a later run.
  void forget_before(std::int64_t order);
  // A bar that is only redrawn has not advanced.
  bool advanced_since(std::int64_t order) const { return !marks_.empty() && marks_.back().first_order > order; }
  // The last line of the file from which the program went on for long, or to its end; 0 if none.
  std::int64_t steady_line() const;
  std::optional<std::int64_t> last_step() const;
  std::optional<WallTime> last_time() const { return marks_.empty() ? std::nullopt : marks_.back().time; }
  // The median over the last few numbered steps. Empty without stamps, or if they were printed all at once.
  std::optional<Seconds> step_time() const;

 private:
  // The last of a run of lines with one value: every rank may print the same step, and a bar is redrawn.
  struct Mark {
    std::int64_t order = 0;
    std::int64_t first_order = 0;
    std::int64_t value = 0;
    bool is_step = false;
    std::optional<WallTime> time;
    std::optional<std::size_t> training_word;  // empty for the bar of a download, say
    std::int64_t line = 0;
    bool is_request = false;
    bool is_evaluation = false;

    bool is_work() const { return training_word || is_request; }
  };

  void count(const Mark& mark);
  bool is_steady() const;

  std::vector<Mark> marks_;
  Advances advances_;
  std::array<std::optional<std::int64_t>, 7> last_of_word_;
  std::int64_t finished_ = -1;
  std::int64_t finished_line_ = 0;
  std::int64_t ready_ = -1;
  std::optional<std::int64_t> highest_step_;
  int steps_beyond_ = 0;
};

// The number of the step, or the count of the bar, that a line shows. `words` searches for Progress::words().
std::optional<std::int64_t> step_in(std::string_view line, LiteralScanner& words);

// A row of a benchmark's table.
bool is_result_row(std::string_view line);

}  // namespace whichrank::diagnosis
