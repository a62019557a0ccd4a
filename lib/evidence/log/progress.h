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

// The last two advances that a pod printed, which tell an error that it went on from.
// Most lines of a log are progress, so they are read backwards, and only until those two are found.
class Progress {
 public:
  static const Literals& words();

  // Lines [first, end) of the batch, whose line 0 has the place `order` among the pod's lines.
  void read(const Batch& batch, std::size_t first, std::size_t end, std::int64_t order, LiteralScanner& words);

  // The program printed its result.
  void finish(std::int64_t order) { finished_ = order; }

  bool finished() const { return finished_ >= 0 && (marks_.empty() || marks_.back().order <= finished_); }
  // The job is starting up again, so a line with a step in it may be a setting.
  void restart() {
    advances_.training = false;
    last_of_word_ = {};
  }

  Advances advances() const { return advances_; }
  int steps_after(std::int64_t order) const;
  std::optional<std::int64_t> last_step() const;
  std::optional<WallTime> last_time() const { return marks_.empty() ? std::nullopt : marks_.back().time; }

 private:
  // The last of a run of lines with one value: every rank may print the same step, and a bar is redrawn.
  struct Mark {
    std::int64_t order = 0;
    std::int64_t value = 0;
    bool is_step = false;
    std::optional<WallTime> time;
    std::optional<std::size_t> training_word;  // empty for the bar of a download, say
  };

  void count(const Mark& mark);

  std::vector<Mark> marks_;
  Advances advances_;
  std::array<std::optional<std::int64_t>, 7> last_of_word_;
  std::int64_t finished_ = -1;
};

// A row of a benchmark's table.
bool is_result_row(std::string_view line);

}  // namespace whichrank::diagnosis
