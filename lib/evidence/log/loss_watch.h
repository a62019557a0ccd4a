#pragma once

#include "lib/evidence/decode/batch.h"
#include "lib/model/digest.h"
#include "lib/rules/literals.h"

namespace whichrank::diagnosis {

// Whether the training loss that a pod prints is finite, and since when it has not been.
// Lines are read backwards, and only up to the last finite loss, so a healthy log costs one line in a batch.
class LossWatch {
 public:
  static const Literals& words();

  // `read_at` stands in for a line's stamp. `progress_words` searches for Progress::words().
  void read(const Batch& batch, const std::string& source, std::optional<WallTime> read_at, LiteralScanner& words,
            LiteralScanner& progress_words);

  const std::optional<NanRun>& nan_run() const { return run_; }
  std::optional<WallTime> finite_at() const { return finite_at_; }

 private:
  void see_finite(WallTime time);
  void count_nan(std::optional<std::int64_t> step, WallTime time);

  std::optional<NanRun> run_;
  std::optional<std::int64_t> last_step_;  // of the run
  std::optional<WallTime> finite_at_;
};

}  // namespace whichrank::diagnosis
