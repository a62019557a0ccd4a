#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "lib/base/clock.h"
#include "lib/evidence/decode/batch.h"

namespace whichrank::diagnosis {

// What a pod printed after an error, up to the next report of an exit.
struct OutputAfterError {
  bool is_none = false;
  std::optional<WallTime> until;  // the time of its last line, if it has enough lines to be more than a parting word
};

// Follows the lines of any kind that a pod prints after its errors. Most lines of a log match no rule, so they are read
// backwards, and only until the last few are found.
class LaterOutput {
 public:
  // Lines [first, end) of the batch, which no rule matched. Line 0 has the place `order` among the pod's lines.
  // `read_at` is the time of lines without a stamp.
  void read(const Batch& batch, std::size_t first, std::size_t end, std::int64_t order,
            std::optional<WallTime> read_at);

  void on_message(std::int64_t order) { last_line_ = order; }
  // The lines just after a traceback's frame are the program's source, and not its output.
  void on_frame(std::int64_t order);
  void on_error(std::int64_t order, std::optional<WallTime> time);

  OutputAfterError after(std::int64_t order) const;

 private:
  static constexpr std::size_t kLinesPastError = 3;

  std::int64_t last_line_ = -1;
  std::int64_t source_code_until_ = -1;
  std::optional<WallTime> last_error_at_;
  // The last lines that came too long after any error to be a part of it, oldest first, and the newest one's time.
  std::array<std::int64_t, kLinesPastError> late_lines_{-1, -1, -1};
  std::optional<WallTime> late_line_at_;
};

}  // namespace whichrank::diagnosis
